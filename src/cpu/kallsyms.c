#include "cpu/kallsyms.h"

#include "base/buf.h"
#include "base/vec.h"
#include "trace/metatrace.h"

#include <stdio.h>

// The list has no sizes. An address further than this from a symbol is taken to lie in a gap.
#define MAX_FUNCTION_BYTES (128 * KIB)
#define MAX_SYMBOLS (4u << 20)
#define MAX_LINE_BYTES 1024
#define NOT_CODE UINT32_MAX

struct symbol {
	uint64_t address;
	uint32_t name; // An offset into the names, or NOT_CODE.
};

struct kallsyms {
	FILE *file; // NULL once all is read.
	VEC(struct symbol) sorted;
	struct buf names;
};

struct kallsyms *kallsyms_open(const char *path)
{
	struct kallsyms *symbols = NEW(struct kallsyms);
	symbols->file = fopen(path, "re");
	return symbols;
}

static void stop_reading(struct kallsyms *symbols)
{
	if (symbols->file)
		fclose(symbols->file);
	symbols->file = NULL;
}

void kallsyms_close(struct kallsyms *symbols)
{
	if (!symbols)
		return;
	stop_reading(symbols);
	VEC_FREE(&symbols->sorted);
	buf_deinit(&symbols->names);
	free(symbols);
}

// "ffffffffc0001000 t name\t[module]". Returns whether the list is still known to be in order: the
// kernel's own symbols come first, sorted, and those of modules follow in no order.
static bool add_line(struct kallsyms *symbols, const char *line)
{
	char *at;
	struct symbol symbol = { strtoull(line, &at, 16), NOT_CODE };
	if (at[0] != ' ' || !at[1] || at[2] != ' ')
		return true;
	bool is_code = strchr("tTwW", at[1]);
	const char *name = at + 3;
	size_t length = strcspn(name, "\t\n");
	if (!symbol.address) {
		if (is_code)
			stop_reading(symbols); // The addresses are hidden.
		return true;
	}
	if (is_code && length) {
		symbol.name = (uint32_t)symbols->names.size;
		buf_append(&symbols->names, name, length);
		buf_putc(&symbols->names, '\0');
	}
	bool in_order =
		name[length] != '\t' &&
		(!symbols->sorted.count || VEC_LAST(&symbols->sorted).address <= symbol.address);
	VEC_PUSH(&symbols->sorted, symbol);
	return in_order;
}

static int by_address(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;
	return COMPARE(a->address, b->address) ?: COMPARE(a->name, b->name);
}

static bool must_read_for(const struct kallsyms *symbols, uint64_t address)
{
	return symbols->file &&
	       (!symbols->sorted.count || VEC_LAST(&symbols->sorted).address <= address);
}

static void read_past(struct kallsyms *symbols, uint64_t address)
{
	if (!must_read_for(symbols, address))
		return;
	METATRACE_SCOPE(METATRACE_KALLSYMS_PARSE);
	bool in_order = true;
	char line[MAX_LINE_BYTES];
	while (in_order ? must_read_for(symbols, address) : symbols->file != NULL) {
		if (symbols->sorted.count < MAX_SYMBOLS && fgets(line, sizeof(line), symbols->file))
			in_order &= add_line(symbols, line);
		else
			stop_reading(symbols);
	}
	if (!in_order)
		VEC_SORT(&symbols->sorted, by_address);
}

bool kallsyms_has_addresses(struct kallsyms *symbols)
{
	read_past(symbols, 0);
	return symbols->sorted.count;
}

const char *kallsyms_find(struct kallsyms *symbols, uint64_t address)
{
	read_past(symbols, address);
	size_t low = 0, high = symbols->sorted.count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (symbols->sorted.items[middle].address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low)
		return NULL;
	// Of several names for one address, the kernel lists the best first.
	const struct symbol *symbol = &symbols->sorted.items[low - 1];
	while (symbol > symbols->sorted.items && symbol[-1].address == symbol->address)
		symbol--;
	if (symbol->name == NOT_CODE || address - symbol->address >= MAX_FUNCTION_BYTES)
		return NULL;
	return symbols->names.data + symbol->name;
}
