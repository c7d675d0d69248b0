// A perf map must give the same names however it is cut into pieces.
#include "unwind/jit_symbols.h"

#include <string.h>

static void compare_at(const struct jit_symbols *whole, const struct jit_symbols *pieces,
		       uint64_t address)
{
	struct jit_symbol a, b;
	if (!jit_symbols_find(whole, address, &a) || !jit_symbols_find(pieces, address, &b) ||
	    address - a.start >= a.size || !a.name[0] || strcmp(a.name, b.name) != 0)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(jit_symbols_deinit) struct jit_symbols whole = { 0 };
	CLEANUP(jit_symbols_deinit) struct jit_symbols pieces = { 0 };
	jit_symbols_parse(&whole, (const char *)data, size);
	for (size_t at = 0, length = 0; at < size; at += length) {
		length = MIN(1 + (size_t)data[at] % 16, size - at);
		jit_symbols_parse(&pieces, (const char *)data + at, length);
	}
	for (size_t i = 0; i < whole.links.count; i += 1 + whole.links.count / 64) {
		const struct jit_link *link = &whole.links.items[i];
		compare_at(&whole, &pieces, link->start);
		compare_at(&whole, &pieces, link->start + link->size - 1);
	}
	return 0;
}
