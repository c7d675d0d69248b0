#include "image/dwarf_index.h"

#include "base/reader.h"
#include "image/debug_files.h"
#include "image/dwarf_unit.h"
#include "image/sorted.h"

// What has been indexed is seldom read again, so the file's pages are let go now and then.
#define BYTES_BETWEEN_TRIMS (4 * MIB)

struct dwarf_index {
	struct dwarf_context context;
	const struct elf_file *elf;
	struct elf_file *shared_elf; // From dwz.
	struct dwarf_file shared;
	range_list unit_ranges; // Owned by offsets of units.
	struct map listed;	// The units that .debug_aranges covers.
	bool has_all_units;
	struct map units; // By offset; NULL for a damaged one.
	uint64_t last_unit, bytes_since_trim;
};

static void read_range_set(struct dwarf_index *index, struct reader set, size_t offset_size)
{
	reader_take(&set, 2); // Version.
	uint64_t unit = reader_uint(&set, offset_size);
	size_t address_size = reader_u8(&set);
	size_t selector_size = reader_u8(&set);
	if (address_size != sizeof(uint64_t) || selector_size)
		return;
	reader_take(&set, offset_size == 4 ? 4 : 8); // Pads the header to a multiple of 16 bytes.
	map_insert(&index->listed, unit);
	while (set.left) {
		uint64_t start = reader_u64(&set);
		uint64_t end = start + reader_u64(&set);
		if (start >= index->context.code_start && start < end)
			VEC_PUSH(&index->unit_ranges, (struct code_range){ start, end, unit });
	}
}

// dwarf_getaranges() would read the header of every unit, and so need all of .debug_info.
static void read_range_table(struct dwarf_index *index)
{
	struct section section;
	section_init_loaded(&section, index->elf, ".debug_aranges");
	struct reader table = reader_over(section.bytes.data, section.bytes.size);
	while (table.left) {
		uint64_t size = reader_u32(&table);
		size_t offset_size = size == UINT32_MAX ? 8 : 4;
		if (size == UINT32_MAX)
			size = reader_u64(&table);
		read_range_set(index, reader_slice(&table, size), offset_size);
	}
	section_deinit(&section);
	SORTED_SORT(&index->unit_ranges);
}

// clang writes no .debug_aranges, and a program may mix its units with gcc's.
static void add_unlisted_units(struct dwarf_index *index)
{
	struct dwarf_context *context = &index->context;
	Dwarf_Die root;
	uint64_t next;
	for (uint64_t at = 0; dwarf_file_unit(&context->file, at, &root, &next); at = next) {
		if (!map_find(&index->listed, at))
			range_list_add(&index->unit_ranges, &root, at, 0, context->code_start);
		if (at / BYTES_BETWEEN_TRIMS != next / BYTES_BETWEEN_TRIMS)
			contents_trim(&index->elf->contents);
	}
	SORTED_SORT(&index->unit_ranges);
	index->has_all_units = true;
}

static void open_shared_file(struct dwarf_index *index)
{
	index->shared_elf = debug_file_find_shared(index->context.image, index->elf);
	if (!index->shared_elf)
		return;
	dwarf_file_init(&index->shared, index->shared_elf, "");
	section_load(&index->shared.sections[DWARF_INFO], UINT64_MAX);
	// libdw wants one of the main sections, but dwz may have moved nothing except strings.
	if (!index->shared.sections[DWARF_INFO].bytes.data)
		index->shared.sections[DWARF_LINE].bytes = index->shared.sections[DWARF_STR].bytes;
	if (dwarf_file_begin(&index->shared))
		dwarf_setalt(index->context.file.dwarf, index->shared.dwarf);
}

struct dwarf_index *dwarf_index_open(const struct image *image, const struct elf_file *file,
				     struct interner *strings)
{
	if (!debug_file_has_dwarf(file))
		return NULL;
	struct dwarf_index *index = NEW(struct dwarf_index);
	index->elf = file;
	index->context = (struct dwarf_context){
		.image = image,
		.code_start = elf_code_start(file),
		.strings = strings,
	};
	dwarf_file_init(&index->context.file, file, "");
	if (!dwarf_file_begin(&index->context.file)) {
		dwarf_index_close(index);
		return NULL;
	}
	open_shared_file(index);
	read_range_table(index);
	return index;
}

void dwarf_index_close(struct dwarf_index *index)
{
	if (!index)
		return;
	MAP_EACH(entry, &index->units)
		dwarf_unit_close(entry->pointer);
	map_deinit(&index->units);
	map_deinit(&index->listed);
	VEC_FREE(&index->unit_ranges);
	dwarf_file_deinit(&index->context.file);
	dwarf_package_close(index->context.package);
	dwarf_file_deinit(&index->shared);
	elf_file_close(index->shared_elf);
	free(index);
}

static void trim_before_reading(struct dwarf_index *index, uint64_t unit)
{
	Dwarf_Die root;
	uint64_t next;
	if (unit == index->last_unit || !dwarf_file_unit(&index->context.file, unit, &root, &next))
		return;
	index->last_unit = unit;
	index->bytes_since_trim += next - unit;
	if (index->bytes_since_trim > BYTES_BETWEEN_TRIMS) {
		contents_trim(&index->elf->contents);
		index->bytes_since_trim = next - unit;
	}
}

static struct dwarf_unit *find_unit(struct dwarf_index *index, uint64_t address)
{
	const struct code_range *range = range_list_find(&index->unit_ranges, address);
	if (!range && !index->has_all_units) {
		add_unlisted_units(index);
		range = range_list_find(&index->unit_ranges, address);
	}
	if (!range)
		return NULL;
	trim_before_reading(index, range->owner);
	const struct map_entry *known = map_find(&index->units, range->owner);
	if (known)
		return known->pointer;
	struct dwarf_unit *unit = dwarf_unit_open(&index->context, range->owner);
	map_insert(&index->units, range->owner)->pointer = unit;
	return unit;
}

size_t dwarf_index_describe(struct dwarf_index *index, uint64_t address, bool name_physical,
			    struct image_frame frames[static IMAGE_MAX_INLINED])
{
	struct dwarf_unit *unit = find_unit(index, address);
	size_t count = unit ? dwarf_unit_describe(unit, address, name_physical, frames) : 0;
	bool intact = elf_file_intact(index->elf) &&
		      (!index->shared_elf || elf_file_intact(index->shared_elf));
	return intact ? count : 0;
}
