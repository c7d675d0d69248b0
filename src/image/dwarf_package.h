// A .dwp file: the .dwo files of a program, laid end to end with an index. Not synchronised.
#pragma once

#include "image/dwarf_file.h"

struct dwarf_package;

// Takes over the file.
struct dwarf_package *dwarf_package_open(struct elf_file *elf);
void dwarf_package_close(struct dwarf_package *package); // Accepts NULL.

// As dwarf_file_init(), with one unit's share of the sections, which stay the package's.
bool dwarf_package_find(const struct dwarf_package *package, uint64_t unit_id,
			struct dwarf_file *ret);
