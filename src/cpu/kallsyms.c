#include "cpu/kallsyms.h"

#include "base/vec.h"
#include "cpu/kallsyms_cache.h"
#include "trace/metatrace.h"

#include <stdio.h>

// The list has no sizes. An address further than this from a symbol is taken to lie in a gap.
#define MAX_FUNCTION_BYTES (128 * KIB)
#define MAX_SYMBOLS (4u << 20)
#define MAX_LINE_BYTES 1024

struct kallsyms {
	FILE *list; // NULL once it has been read to the end.
	char *cache_folder;
	uint64_t first_address; // Of code; 0 if addresses are hidden.
	struct kallsyms_cache cached;
	VEC(struct kernel_symbol) listed;
	struct buf names;
	// The list starts with the kernel's own symbols, in order. Modules follow in no order.
	struct kernel_table proper;
	size_t proper_count, proper_names_size;
	struct kernel_table modules;
};

// "ffffffffc0001000 t name\t[module]". Returns whether the line is a function's.
static bool add_line(struct kallsyms *symbols, const char *line)
{
	char *at;
	struct kernel_symbol symbol = { strtoull(line, &at, 16), KERNEL_SYMBOL_NOT_CODE };
	if (at[0] != ' ' || !at[1] || at[2] != ' ')
		return false;
	const char *name = at + 3;
	size_t length = strcspn(name, "\t\n");
	bool is_code = length && strchr("tTwW", at[1]);
	if (!symbol.address)
		return is_code;
	if (is_code) {
		symbol.name = symbols->names.size;
		buf_append(&symbols->names, name, length);
		buf_putc(&symbols->names, '\0');
		symbols->first_address = symbols->first_address ?: symbol.address;
	}
	size_t count = symbols->listed.count;
	if (symbols->proper_count == count && name[length] != '\t' &&
	    (!count || VEC_LAST(&symbols->listed).address <= symbol.address)) {
		symbols->proper_count++;
		symbols->proper_names_size = symbols->names.size;
	}
	VEC_PUSH(&symbols->listed, symbol);
	return is_code;
}

static void read_lines(struct kallsyms *symbols, bool up_to_first_function)
{
	char line[MAX_LINE_BYTES];
	while (symbols->listed.count < MAX_SYMBOLS && fgets(line, sizeof(line), symbols->list)) {
		if (add_line(symbols, line) && up_to_first_function)
			return;
	}
}

struct kallsyms *kallsyms_open(const char *path, const char *cache_folder)
{
	struct kallsyms *symbols = NEW(struct kallsyms);
	symbols->cache_folder = cache_folder ? xstrdup(cache_folder) : NULL;
	symbols->list = fopen(path, "re");
	if (symbols->list)
		read_lines(symbols, true);
	if (symbols->first_address && cache_folder)
		kallsyms_cache_load(cache_folder, symbols->first_address, &symbols->cached,
				    &symbols->proper);
	return symbols;
}

void kallsyms_close(struct kallsyms *symbols)
{
	if (!symbols)
		return;
	if (symbols->list)
		fclose(symbols->list);
	free(symbols->cache_folder);
	kallsyms_cache_release(&symbols->cached);
	VEC_FREE(&symbols->listed);
	buf_deinit(&symbols->names);
	free(symbols);
}

bool kallsyms_has_addresses(const struct kallsyms *symbols)
{
	return symbols->first_address;
}

static int by_address(const void *left, const void *right)
{
	const struct kernel_symbol *a = left, *b = right;
	return COMPARE(a->address, b->address) ?: COMPARE(a->name, b->name);
}

static void read_list(struct kallsyms *symbols)
{
	METATRACE_SCOPE(METATRACE_KALLSYMS_PARSE);
	read_lines(symbols, false);
	bool is_whole = feof(symbols->list), was_cached = symbols->proper.count;
	fclose(take_ptr(&symbols->list));
	kallsyms_cache_release(&symbols->cached);

	struct kernel_symbol *modules = symbols->listed.items + symbols->proper_count;
	size_t module_count = symbols->listed.count - symbols->proper_count;
	qsort(modules, module_count, sizeof(*modules), by_address);
	symbols->modules = (struct kernel_table){ modules, module_count, symbols->names.data,
						  symbols->names.size };
	symbols->proper = (struct kernel_table){ symbols->listed.items, symbols->proper_count,
						 symbols->names.data, symbols->proper_names_size };
	if (symbols->cache_folder && is_whole && !was_cached)
		kallsyms_cache_store(symbols->cache_folder, symbols->first_address,
				     symbols->proper);
}

static const char *find_in(struct kernel_table table, uint64_t address)
{
	size_t low = 0, high = table.count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (table.symbols[middle].address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low)
		return NULL;
	// Of several names for one address, the kernel lists the best first.
	const struct kernel_symbol *symbol = &table.symbols[low - 1];
	while (symbol > table.symbols && symbol[-1].address == symbol->address)
		symbol--;
	if (symbol->name >= table.names_size || address - symbol->address >= MAX_FUNCTION_BYTES)
		return NULL;
	return table.names + symbol->name;
}

static bool is_in_kernel_proper(const struct kallsyms *symbols, uint64_t address)
{
	const struct kernel_table *proper = &symbols->proper;
	return proper->count && address >= symbols->first_address &&
	       address <= proper->symbols[proper->count - 1].address;
}

const char *kallsyms_find(struct kallsyms *symbols, uint64_t address)
{
	if (!symbols->first_address)
		return NULL;
	if (symbols->list && !is_in_kernel_proper(symbols, address))
		read_list(symbols);
	return find_in(is_in_kernel_proper(symbols, address) ? symbols->proper : symbols->modules,
		       address);
}
