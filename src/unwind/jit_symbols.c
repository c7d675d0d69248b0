#include "unwind/jit_symbols.h"

#include <ctype.h>

enum {
	PAGE_SHIFT = 12
};

void jit_symbols_deinit(struct jit_symbols *symbols)
{
	map_deinit(&symbols->newest);
	VEC_FREE(&symbols->links);
	interner_deinit(&symbols->names);
	buf_deinit(&symbols->unfinished_line);
}

static bool take_hex(char **at, uint64_t *number)
{
	if (!isxdigit((unsigned char)**at))
		return false;
	*number = strtoull(*at, at, 16);
	size_t blanks = strspn(*at, " \t");
	*at += blanks;
	return blanks > 0;
}

static void add_line(struct jit_symbols *symbols, char *line)
{
	uint64_t start = 0, size = 0;
	if (!take_hex(&line, &start) || !take_hex(&line, &size) || !size ||
	    size > JIT_MAX_CODE_BYTES || start + size < start)
		return;
	size_t length = strcspn(line, "\r");
	uint64_t first = start >> PAGE_SHIFT, last = (start + size - 1) >> PAGE_SHIFT;
	if (!length || symbols->links.count + (last - first) >= JIT_MAX_LINKS)
		return;
	struct jit_link link = { start, (uint32_t)size, intern(&symbols->names, line, length, NULL),
				 0 };
	for (uint64_t page = first; page <= last; page++) {
		struct map_entry *newest = map_insert(&symbols->newest, page);
		link.older = (uint32_t)newest->value;
		VEC_PUSH(&symbols->links, link);
		newest->value = symbols->links.count;
	}
}

void jit_symbols_parse(struct jit_symbols *symbols, const char *text, size_t size)
{
	struct buf *line = &symbols->unfinished_line;
	while (size) {
		const char *newline = memchr(text, '\n', size);
		size_t length = newline ? (size_t)(newline - text) : size;
		buf_append(line, text, MIN(length, JIT_MAX_LINE_BYTES - line->size));
		if (!newline)
			return;
		add_line(symbols, buf_text(line));
		line->size = 0;
		text += length + 1;
		size -= length + 1;
	}
}

bool jit_symbols_find(const struct jit_symbols *symbols, uint64_t address,
		      struct jit_symbol *symbol)
{
	const struct map_entry *newest = map_find(&symbols->newest, address >> PAGE_SHIFT);
	for (uint64_t next = newest ? newest->value : 0; next;) {
		const struct jit_link *link = &symbols->links.items[next - 1];
		if (address - link->start < link->size) {
			*symbol = (struct jit_symbol){ link->start, link->size,
						       interner_get(&symbols->names, link->name) };
			return true;
		}
		next = link->older;
	}
	return false;
}
