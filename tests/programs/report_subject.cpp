// Fills standard containers, leaks a few small blocks, and waits for a line before it exits.
#include "program.h"

#include <map>
#include <memory>
#include <string>
#include <vector>

namespace shop
{
NOINLINE std::string label(int number)
{
	return std::string(2000, 'x') + std::to_string(number); // LABEL
}

NOINLINE void fill(std::map<int, std::vector<char>> &table)
{
	for (int key = 0; key < 2000; key++)
		table[key].resize(8192 + label(key).size()); // FILL
}

NOINLINE void leak(size_t size)
{
	for (int i = 0; i < 200; i++)
		KEEP(new char[size]);
}

NOINLINE void churn(size_t size)
{
	for (int i = 0; i < 2000; i++)
		KEEP(std::make_unique<char[]>(size).get());
}
} // namespace shop

int main()
{
	std::map<int, std::vector<char>> table;
	shop::fill(table);
	// In one class of sizes, of which only the second is always sampled.
	shop::leak(2100);
	shop::churn(4096);
	say("filled");
	await_line();
}
