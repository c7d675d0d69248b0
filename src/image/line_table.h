// One unit's DWARF line table (versions 2 to 5). libdw keeps every row, at over 100 bytes each, and
// mixes the rows of discarded functions with those of the code that now has their addresses. This
// keeps the decoder's state at every few dozen rows and decodes on from there. Not synchronised.
#pragma once

#include "image/dwarf_file.h"

struct line_table;

// Returns NULL if the table is damaged. Sequences that start below code_start are left out.
struct line_table *line_table_read(struct dwarf_file *file, uint64_t offset, const char *build_dir,
				   uint64_t code_start);
void line_table_destroy(struct line_table *table); // Accepts NULL.

bool line_table_find(const struct line_table *table, uint64_t address, uint64_t *file_number,
		     uint32_t *line);

// The file's path, absolute if the table allows, or NULL. The caller frees it.
char *line_table_path(const struct line_table *table, uint64_t file_number);
