#include "image/symbols.h"

#include "image/sorted.h"

#include <string.h>

#define VERSION_HIDDEN 0x8000
// Assembly code can define functions inside another; this many are looked past.
#define MAX_NESTED 8
#define MAX_REACH 128

static struct symbol_table table_in_section(const struct elf_file *file, uint32_t type)
{
	const Elf64_Shdr *section = elf_section_of_type(file, type);
	return (struct symbol_table){
		.entries = elf_section_bytes(file, section),
		.names = elf_section_bytes(file, elf_section_linked(file, section)),
	};
}

struct symbol_table symbol_table_full(const struct elf_file *file)
{
	return table_in_section(file, SHT_SYMTAB);
}

struct symbol_table symbol_table_dynamic(const struct elf_file *file)
{
	struct symbol_table table = table_in_section(file, SHT_DYNSYM);
	table.versions = elf_section_bytes(file, elf_section_of_type(file, SHT_GNU_versym));
	uint64_t entries, names;
	// Without section headers the table's size is not stated, but GNU ld puts the names next.
	if (!file->section_count && elf_dynamic_entry(file, DT_SYMTAB, 0, &entries) &&
	    elf_dynamic_entry(file, DT_STRTAB, 0, &names)) {
		table.entries = bytes_slice(elf_bytes_at(file, entries), 0, names - entries);
		table.names = elf_bytes_at(file, names);
	}
	return table;
}

static bool is_old_version(const struct symbol_table *table, size_t index)
{
	Elf64_Versym version;
	return bytes_record(table->versions, index, &version, sizeof(version)) &&
	       (version & VERSION_HIDDEN);
}

static bool table_find_named(struct symbol_table table, const char *name, struct image_symbol *ret)
{
	Elf64_Sym symbol;
	for (size_t i = 1; bytes_record(table.entries, i, &symbol, sizeof(symbol)); i++) {
		unsigned type = ELF64_ST_TYPE(symbol.st_info);
		if (symbol.st_shndx == SHN_UNDEF ||
		    (type != STT_FUNC && type != STT_OBJECT && type != STT_TLS) ||
		    strcmp(bytes_string(table.names, symbol.st_name), name) != 0 ||
		    is_old_version(&table, i))
			continue;
		ret->address = symbol.st_value;
		ret->size = symbol.st_size;
		return true;
	}
	return false;
}

bool symbol_find_named(const struct elf_file *file, const char *name, struct image_symbol *ret)
{
	return table_find_named(symbol_table_dynamic(file), name, ret) ||
	       table_find_named(symbol_table_full(file), name, ret);
}

static bool is_function(const struct elf_file *file, const Elf64_Sym *symbol)
{
	if (symbol->st_shndx == SHN_UNDEF || !symbol->st_name || symbol->st_size > UINT32_MAX)
		return false;
	unsigned type = ELF64_ST_TYPE(symbol->st_info);
	if (type == STT_FUNC || type == STT_GNU_IFUNC)
		return true;
	return type == STT_NOTYPE && symbol->st_shndx < file->section_count &&
	       (file->sections[symbol->st_shndx].sh_flags & SHF_EXECINSTR);
}

// Start-up code written in assembly has no size. A full table lists what comes next, so there such
// a function may reach up to that; the dynamic table leaves too much out.
static uint8_t unsized_reach(const struct elf_file *file, const Elf64_Sym *symbol)
{
	if (symbol->st_size || symbol->st_shndx >= file->section_count)
		return 0;
	const Elf64_Shdr *section = &file->sections[symbol->st_shndx];
	uint64_t offset = symbol->st_value - section->sh_addr;
	return offset < section->sh_size ? (uint8_t)MIN(section->sh_size - offset, MAX_REACH) : 0;
}

static void add_table(struct symbol_index *index, const struct elf_file *file,
		      struct symbol_table table, bool is_full)
{
	Elf64_Sym symbol;
	for (size_t i = 1; bytes_record(table.entries, i, &symbol, sizeof(symbol)); i++) {
		bool is_placed = symbol.st_size || (is_full && unsized_reach(file, &symbol));
		if (!is_placed || !is_function(file, &symbol) || symbol.st_name >= table.names.size)
			continue;
		bool is_local = ELF64_ST_BIND(symbol.st_info) == STB_LOCAL;
		VEC_PUSH(&index->functions,
			 (struct function_symbol){
				 .address = symbol.st_value,
				 .name = bytes_string(table.names, symbol.st_name),
				 .size = (uint32_t)symbol.st_size,
				 .reach = unsized_reach(file, &symbol),
				 .demerits = (uint8_t)(2 * is_local + is_old_version(&table, i)),
			 });
	}
}

// Prefers the name that a programmer would have called: malloc, not __libc_malloc.
static bool is_better_alias(const struct function_symbol *a, const struct function_symbol *b)
{
	if (!a->size != !b->size)
		return a->size;
	int order = COMPARE(strspn(a->name, "_"), strspn(b->name, "_"));
	if (!order)
		order = COMPARE(a->demerits, b->demerits);
	if (!order)
		order = COMPARE(strcspn(a->name, "@"), strcspn(b->name, "@"));
	return (order ? order : strcmp(a->name, b->name)) < 0;
}

void symbol_index_init(struct symbol_index *index, const struct elf_file *file)
{
	*index = (struct symbol_index){ 0 };
	add_table(index, file, symbol_table_full(file), true);
	add_table(index, file, symbol_table_dynamic(file), false);
	SORTED_SORT(&index->functions);

	struct function_symbol *kept = index->functions.items;
	size_t count = 0;
	VEC_EACH(function, &index->functions) {
		struct function_symbol *last = count ? &kept[count - 1] : NULL;
		if (last && last->address == function->address) {
			if (is_better_alias(function, last))
				*last = *function;
		} else if (!last || function->size ||
			   function->address - last->address >= last->size) {
			kept[count++] = *function; // Otherwise it is a label inside a function.
		}
	}
	index->functions.count = count;
}

void symbol_index_deinit(struct symbol_index *index)
{
	VEC_FREE(&index->functions);
}

const struct function_symbol *symbol_index_find(const struct symbol_index *index, uint64_t address)
{
	size_t end = SORTED_COUNT_UP_TO(&index->functions, address);
	for (size_t back = 1; back <= MIN(end, MAX_NESTED); back++) {
		const struct function_symbol *function = &index->functions.items[end - back];
		if (address - function->address <
		    MAX(function->size, back == 1 ? function->reach : 0))
			return function;
	}
	return NULL;
}
