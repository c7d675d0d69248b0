// The contents of a perf map: lines of "START SIZE NAME", the numbers in hexadecimal. A compiler
// reuses its memory, so a later line overrides an earlier one. A zeroed table is empty.
#pragma once

#include "base/buf.h"
#include "base/intern.h"

enum {
	JIT_MAX_LINE_BYTES = 4096,     // The rest of a longer line is dropped.
	JIT_MAX_CODE_BYTES = 16 << 20, // A larger symbol is ignored.
	JIT_MAX_LINKS = 1 << 22, // One for each page of each symbol. Later symbols are ignored.
};

struct jit_symbol {
	uint64_t start;
	uint32_t size;
	const char *name;
};

struct jit_link {
	uint64_t start;
	uint32_t size, name;
	uint32_t older; // 1 + the index of the page's next link, or 0.
};

struct jit_symbols {
	struct map newest; // By page number: 1 + the index of a link.
	VEC(struct jit_link) links;
	struct interner names;
	struct buf unfinished_line;
};

void jit_symbols_deinit(struct jit_symbols *symbols);

// Takes the next piece of the file. A line counts once its newline has come.
void jit_symbols_parse(struct jit_symbols *symbols, const char *text, size_t size);

// The name lives as long as the table.
bool jit_symbols_find(const struct jit_symbols *symbols, uint64_t address,
		      struct jit_symbol *symbol);
