// A .dwo file takes its addresses, and in DWARF 4 its ranges, from the linked file. It is shown to
// libdw as an ordinary file that has the unit's share of those sections as its own.
#include "image/debug_files.h"
#include "image/dwarf_unit.h"

#include <dwarf.h>

struct split_search {
	struct dwarf_context *context;
	Dwarf_Die *skeleton;
	struct split_unit *found;
};

static uint64_t unit_id(Dwarf_Die *root)
{
	uint64_t id = 0;
	dwarf_cu_info(root->cu, NULL, NULL, NULL, NULL, &id, NULL, NULL);
	return id;
}

static void borrow_section(struct split_unit *split, const struct split_search *search,
			   enum dwarf_section section, uint64_t offset)
{
	struct image_bytes bytes = search->context->file.sections[section].bytes;
	split->file.sections[section].bytes = bytes_slice(bytes, offset, bytes.size - offset);
}

static bool find_root(struct split_unit *split, uint64_t id)
{
	for (uint64_t offset = 0; dwarf_file_unit(&split->file, offset, &split->root, &offset);)
		if (dwarf_tag(&split->root) == DW_TAG_compile_unit && unit_id(&split->root) == id)
			return true;
	return false;
}

// Takes over the unit, whose own sections are in place.
static bool accept_unit(struct split_search *search, struct split_unit *split)
{
	Dwarf_Die *skeleton = search->skeleton;
	uint64_t address_base = die_number(skeleton, DW_AT_addr_base);
	borrow_section(split, search, DWARF_ADDR,
		       address_base ? address_base : die_number(skeleton, DW_AT_GNU_addr_base));
	borrow_section(split, search, DWARF_RANGES, die_number(skeleton, DW_AT_GNU_ranges_base));
	if (dwarf_file_begin(&split->file) && find_root(split, unit_id(skeleton)))
		search->found = split;
	else
		split_unit_close(split);
	return search->found;
}

static bool accept_file(struct elf_file *elf, void *search)
{
	struct split_unit *split = NEW(struct split_unit);
	split->elf = elf;
	dwarf_file_init(&split->file, elf, ".dwo");
	return accept_unit(search, split);
}

static bool find_in_package(struct split_search *search, const struct dwarf_package *package)
{
	struct dwarf_file part;
	if (!package || !dwarf_package_find(package, unit_id(search->skeleton), &part))
		return false;
	struct split_unit *split = NEW(struct split_unit);
	split->file = part;
	return accept_unit(search, split);
}

static bool accept_package(struct elf_file *elf, void *context)
{
	struct split_search *search = context;
	struct dwarf_package *package = dwarf_package_open(elf);
	if (find_in_package(search, package))
		search->context->package = package;
	else
		dwarf_package_close(package);
	return search->found;
}

struct split_unit *split_unit_open(struct dwarf_context *context, Dwarf_Die *skeleton)
{
	const char *name = die_text(skeleton, DW_AT_dwo_name);
	if (!name)
		name = die_text(skeleton, DW_AT_GNU_dwo_name);
	if (!name)
		return NULL;
	const char *build_dir = die_text(skeleton, DW_AT_comp_dir);
	struct split_search search = { .context = context, .skeleton = skeleton };
	if (!find_in_package(&search, context->package))
		debug_file_find_split(context->image, name, build_dir ? build_dir : ".",
				      accept_file, &search);
	if (!search.found && !context->package) {
		CLEANUP(drop_free) char *path = xasprintf("%s.dwp", image_path(context->image));
		debug_file_find_split(context->image, path, ".", accept_package, &search);
	}
	return search.found;
}

void split_unit_close(struct split_unit *split)
{
	if (!split)
		return;
	dwarf_file_deinit(&split->file);
	elf_file_close(split->elf);
	free(split);
}
