// One compilation unit: which function, inlined calls and line an address in it belongs to. Its
// functions are indexed when it is opened, and a function's inlined calls when it is first met.
// Not synchronised.
#pragma once

#include "base/intern.h"
#include "image/dwarf_package.h"
#include "image/names.h"

// What the units of one image share.
struct dwarf_context {
	const struct image *image;
	struct dwarf_file file;
	struct dwarf_package *package; // NULL until a split unit is found in one.
	uint64_t code_start;
	struct interner *strings; // Keeps every name and path that is handed out.
};

struct code_range {
	uint64_t start;
	uint64_t end;
	uint64_t owner; // An offset or an index; the list's holder knows which.
};

typedef VEC(struct code_range) range_list;

// Appends the ranges of an entry's code, leaving out what the linker discarded. base is what a
// split unit's relative addresses count from, and otherwise 0.
void range_list_add(range_list *list, Dwarf_Die *die, uint64_t owner, uint64_t base,
		    uint64_t code_start);

// In a list sorted by start.
const struct code_range *range_list_find(const range_list *list, uint64_t address);

struct dwarf_unit;

// Returns NULL if the unit at this offset is damaged.
struct dwarf_unit *dwarf_unit_open(struct dwarf_context *context, uint64_t offset);
void dwarf_unit_close(struct dwarf_unit *unit); // Accepts NULL.

// As image_describe(). The physical function is named only if name_physical is set.
size_t dwarf_unit_describe(struct dwarf_unit *unit, uint64_t address, bool name_physical,
			   struct image_frame frames[static IMAGE_MAX_INLINED]);

// The demangled, qualified name of a subprogram or an inlined call, or NULL. The caller frees it.
char *die_function_name(struct dwarf_file *file, Dwarf_Die *die);

// The part of a unit that -gsplit-dwarf leaves in a .dwo file, or that is packed in a .dwp file.
struct split_unit {
	struct elf_file *elf; // NULL if it is in the package.
	struct dwarf_file file;
	Dwarf_Die root;
};

// Returns NULL unless `skeleton` is the root of a split unit whose file can be found.
struct split_unit *split_unit_open(struct dwarf_context *context, Dwarf_Die *skeleton);
void split_unit_close(struct split_unit *split); // Accepts NULL.
