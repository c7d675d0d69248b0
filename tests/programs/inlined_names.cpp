// One allocation, made through a method and an inlined function. Tests find the lines by the marks.
#include "program.h"

namespace store
{
namespace
{
inline __attribute__((always_inline)) void *take(size_t size)
{
	void *block = malloc(size); // MARK take
	KEEP(block);
	return block;
}
} // namespace

struct Index {
	NOINLINE void load(int rows);
	const char *name;
};

void Index::load(int rows)
{
	KEEP(take(rows * 1000)); // MARK load
}
} // namespace store

int main(int argc, char **argv)
{
	store::Index index{ argv[0] };
	index.load(argc * 100); // MARK main
	return 0;
}
