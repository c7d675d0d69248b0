// An ELF file's symbol tables, and an index of its functions by address. Not synchronised.
#pragma once

#include "base/vec.h"
#include "image/elf_file.h"

struct symbol_table {
	struct image_bytes entries; // Of Elf64_Sym.
	struct image_bytes names;
	struct image_bytes versions; // Of Elf64_Versym; only the dynamic table has them.
};

struct symbol_table symbol_table_full(const struct elf_file *file);
struct symbol_table symbol_table_dynamic(const struct elf_file *file);

// Finds a defined function or object. The name in `ret` is left alone.
bool symbol_find_named(const struct elf_file *file, const char *name, struct image_symbol *ret);

struct function_symbol {
	uint64_t address;
	const char *name; // Inside the file.
	uint32_t size;
	uint8_t reach;	  // How far one without a size may extend.
	uint8_t demerits; // Decide between aliases.
};

// Sorted by address, with the best of each set of aliases. A zeroed one is empty.
struct symbol_index {
	VEC(struct function_symbol) functions;
};

void symbol_index_init(struct symbol_index *index, const struct elf_file *file);
void symbol_index_deinit(struct symbol_index *index);

// The innermost function that covers address, or NULL.
const struct function_symbol *symbol_index_find(const struct symbol_index *index, uint64_t address);

// If address is in a PLT stub, gives the stub's extent and the name of the function it leads to.
bool plt_find(const struct elf_file *file, const struct symbol_index *index, uint64_t address,
	      struct image_symbol *ret);
