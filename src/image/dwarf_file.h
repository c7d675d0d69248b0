// The DWARF sections of one file, and a libdw handle on them. libdw is shown only the sections that
// naming needs, through an ELF header made for it. So it decompresses nothing, reads zstd sections
// in any version, and never opens files on its own, which it would do with cairn's rights and
// without checking build ids. Not synchronised.
#pragma once

#include "image/section.h"

#include <elfutils/libdw.h>

enum dwarf_section {
	DWARF_INFO, // This and DWARF_LINE are loaded as far as they are read; the rest at once.
	DWARF_TYPES,
	DWARF_ABBREV,
	DWARF_STR,
	DWARF_STR_OFFSETS,
	DWARF_LINE_STR,
	DWARF_ADDR,
	DWARF_RANGES,
	DWARF_RNGLISTS,
	DWARF_LINE,
	DWARF_SECTION_COUNT,
};

struct dwarf_shell;

struct dwarf_file {
	struct section sections[DWARF_SECTION_COUNT];
	struct dwarf_shell *shell;
	Elf *elf;
	Dwarf *dwarf;
};

// Finds the sections, whose names end with suffix: "" or ".dwo". The ELF file is borrowed.
void dwarf_file_init(struct dwarf_file *file, const struct elf_file *elf, const char *suffix);

// Makes the handle, from the sections' bytes as they are now.
bool dwarf_file_begin(struct dwarf_file *file);

// Accepts a zeroed struct.
void dwarf_file_deinit(struct dwarf_file *file);

// Loads the unit whose header is at offset and finds its root. *next is the offset after it.
bool dwarf_file_unit(struct dwarf_file *file, uint64_t offset, Dwarf_Die *root, uint64_t *next);

// These read an attribute of the entry itself, and give NULL or 0 if it has none.
const char *die_text(Dwarf_Die *die, unsigned attribute);
uint64_t die_number(Dwarf_Die *die, unsigned attribute);

// Finds the entry that an attribute of an entry in `file` refers to, and loads it.
bool die_follow(struct dwarf_file *file, Dwarf_Die *die, unsigned attribute, Dwarf_Die *ret);

// Calls visit() for the entries below root, parents first, in one pass; root's children have depth
// 1. It goes below an entry only if visit() returns true.
void die_walk(Dwarf_Die *root, bool (*visit)(Dwarf_Die *die, unsigned depth, void *context),
	      void *context);
