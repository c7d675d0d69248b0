// An image's DWARF, by address. Only the units that addresses fall in are read. Not synchronised.
#pragma once

#include "base/intern.h"
#include "image/elf_file.h"
#include "image/names.h"

struct dwarf_index;

// Returns NULL if `file` has no DWARF that can be read. All three arguments are borrowed; names and
// paths are kept in `strings`.
struct dwarf_index *dwarf_index_open(const struct image *image, const struct elf_file *file,
				     struct interner *strings);
void dwarf_index_close(struct dwarf_index *index); // Accepts NULL.

// As image_describe(). The physical function is named only if name_physical is set.
size_t dwarf_index_describe(struct dwarf_index *index, uint64_t address, bool name_physical,
			    struct image_frame frames[static IMAGE_MAX_INLINED]);
