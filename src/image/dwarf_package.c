#include "image/dwarf_package.h"

#include "base/alloc.h"
#include "base/map.h"
#include "base/reader.h"

#define MAX_COLUMNS 16

// What a column of the index is about. GNU's version 2 has no column for range lists.
enum {
	COLUMN_INFO = 1,
	COLUMN_ABBREV = 3,
	COLUMN_STR_OFFSETS = 6,
	COLUMN_RNGLISTS = 8,
};

struct dwarf_package {
	struct elf_file *elf;
	struct dwarf_file whole;
	struct section index;
	unsigned version;
	uint64_t row_bytes;
	struct reader columns, offsets, sizes; // The last two have a row for each unit.
	struct map rows;		       // By unit id; they count from 1.
};

static void read_index(struct dwarf_package *package)
{
	struct reader index = reader_over(package->index.bytes.data, package->index.bytes.size);
	package->version = reader_u32(&index);
	uint64_t columns = reader_u32(&index);
	uint64_t units = reader_u32(&index);
	uint64_t slots = reader_u32(&index);
	if ((package->version != 2 && package->version != 5) || columns > MAX_COLUMNS)
		return;
	struct reader ids = reader_slice(&index, slots * sizeof(uint64_t));
	struct reader rows = reader_slice(&index, slots * sizeof(uint32_t));
	package->row_bytes = columns * sizeof(uint32_t);
	package->columns = reader_slice(&index, package->row_bytes);
	package->offsets = reader_slice(&index, units * package->row_bytes);
	package->sizes = reader_slice(&index, units * package->row_bytes);
	while (!index.failed && ids.left) {
		uint64_t id = reader_u64(&ids);
		uint32_t row = reader_u32(&rows);
		if (row)
			map_insert(&package->rows, id)->value = row;
	}
}

struct dwarf_package *dwarf_package_open(struct elf_file *elf)
{
	struct dwarf_package *package = NEW(struct dwarf_package);
	package->elf = elf;
	dwarf_file_init(&package->whole, elf, ".dwo");
	for (size_t i = 0; i < DWARF_SECTION_COUNT; i++)
		section_load(&package->whole.sections[i], UINT64_MAX);
	section_init_loaded(&package->index, elf, ".debug_cu_index");
	read_index(package);
	return package;
}

void dwarf_package_close(struct dwarf_package *package)
{
	if (!package)
		return;
	map_deinit(&package->rows);
	section_deinit(&package->index);
	dwarf_file_deinit(&package->whole);
	elf_file_close(package->elf);
	free(package);
}

// DWARF_SECTION_COUNT for one that naming does not need.
static enum dwarf_section section_of(const struct dwarf_package *package, uint32_t column)
{
	switch (column) {
	case COLUMN_INFO:
		return DWARF_INFO;
	case COLUMN_ABBREV:
		return DWARF_ABBREV;
	case COLUMN_STR_OFFSETS:
		return DWARF_STR_OFFSETS;
	case COLUMN_RNGLISTS:
		return package->version == 5 ? DWARF_RNGLISTS : DWARF_SECTION_COUNT;
	default:
		return DWARF_SECTION_COUNT;
	}
}

bool dwarf_package_find(const struct dwarf_package *package, uint64_t unit_id,
			struct dwarf_file *ret)
{
	const struct map_entry *row = map_find(&package->rows, unit_id);
	if (!row || !elf_file_intact(package->elf))
		return false;
	const struct section *whole = package->whole.sections;
	*ret = (struct dwarf_file){ .sections[DWARF_STR].bytes = whole[DWARF_STR].bytes };
	struct reader offsets = package->offsets, sizes = package->sizes;
	reader_take(&offsets, (row->value - 1) * package->row_bytes);
	reader_take(&sizes, (row->value - 1) * package->row_bytes);
	for (struct reader columns = package->columns; columns.left;) {
		enum dwarf_section section = section_of(package, reader_u32(&columns));
		uint32_t offset = reader_u32(&offsets);
		uint32_t size = reader_u32(&sizes);
		if (section != DWARF_SECTION_COUNT)
			ret->sections[section].bytes =
				bytes_slice(whole[section].bytes, offset, size);
	}
	return ret->sections[DWARF_INFO].bytes.data;
}
