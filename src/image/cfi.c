// Finds the entry that covers an address.
#include "image/cfi_entry.h"

#include "base/thread.h"
#include "base/vec.h"

#include <dwarf.h>
#include <stdatomic.h>

struct index_entry {
	uint64_t start, offset;
};

// A section's functions by address: the linker's table, used in place, or else one made here.
struct index {
	struct cfi_section section;
	size_t count;
	const uint8_t *table; // Pairs of 32-bit distances from table_base: function, entry.
	uint64_t table_base;
	VEC(struct index_entry) entries;
};

struct cfi {
	struct index eh_frame;
	// Few images need this one, and looking for it may mean a search for the debug file.
	struct index debug_frame;
	atomic_bool debug_frame_ready;
	pthread_mutex_t lock;
};

static struct index_entry index_at(const struct index *index, size_t position)
{
	if (!index->table)
		return index->entries.items[position];
	int32_t pair[2];
	memcpy(pair, index->table + position * sizeof(pair), sizeof(pair));
	return (struct index_entry){
		.start = index->table_base + (uint64_t)pair[0],
		.offset = index->table_base + (uint64_t)pair[1] - index->section.bytes.address,
	};
}

static int compare_entries(const void *a, const void *b)
{
	return COMPARE(((const struct index_entry *)a)->start,
		       ((const struct index_entry *)b)->start);
}

static void index_by_scanning(struct index *index)
{
	uint64_t next = 0;
	while (index->entries.count < CFI_MAX_FUNCTIONS) {
		uint64_t offset = next;
		struct cfi_function function;
		enum cfi_entry_kind kind = cfi_read_entry(&index->section, &next, &function);
		if (kind == CFI_ENTRY_END)
			break;
		if (kind == CFI_ENTRY_FUNCTION)
			VEC_PUSH(&index->entries, (struct index_entry){ function.start, offset });
	}
	VEC_SORT(&index->entries, compare_entries);
	index->count = index->entries.count;
}

// .eh_frame_hdr says where .eh_frame is, even in a file without section headers.
static void read_header(struct index *index, struct image *image, uint64_t address)
{
	struct image_bytes header = image_bytes_at(image, address);
	struct reader reader = reader_over(header.data, header.size);
	uint8_t version = reader_u8(&reader), section_encoding = reader_u8(&reader);
	uint8_t count_encoding = reader_u8(&reader), table_encoding = reader_u8(&reader);
	uint64_t section_address = cfi_read_pointer(&reader, section_encoding, &header);
	if (version != 1 || reader.failed)
		return;
	index->section.bytes = image_bytes_at(image, section_address);
	uint64_t count = cfi_read_pointer(&reader, count_encoding, NULL);
	if (reader.failed || !count || count > reader.left / 8 ||
	    table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
		return;
	index->table = reader.at;
	index->table_base = address;
	index->count = count;
}

static void *cfi_create(struct image *image)
{
	struct cfi *cfi = NEW(struct cfi);
	pthread_mutex_init(&cfi->lock, NULL);
	struct index *index = &cfi->eh_frame;
	size_t count = 0;
	const Elf64_Phdr *segments = image_segments(image, &count);
	for (size_t i = 0; i < count && !index->section.bytes.data; i++) {
		if (segments[i].p_type == PT_GNU_EH_FRAME)
			read_header(index, image, segments[i].p_vaddr);
	}
	if (!index->section.bytes.data)
		*index = (struct index){ .section.bytes = image_section(image, ".eh_frame") };
	if (!index->table)
		index_by_scanning(index);
	return cfi;
}

static void cfi_destroy(void *data)
{
	struct cfi *cfi = data;
	VEC_FREE(&cfi->eh_frame.entries);
	VEC_FREE(&cfi->debug_frame.entries);
	pthread_mutex_destroy(&cfi->lock);
	free(cfi);
}

static const struct index *debug_frame_index(struct cfi *cfi, struct image *image)
{
	struct index *index = &cfi->debug_frame;
	// Pairs with the release below, or a reader could see a half-made index.
	if (atomic_load_explicit(&cfi->debug_frame_ready, memory_order_acquire))
		return index;
	LOCK_SCOPE(&cfi->lock);
	if (atomic_load_explicit(&cfi->debug_frame_ready, memory_order_relaxed))
		return index;
	index->section = (struct cfi_section){ image_section(image, ".debug_frame"), true };
	if (!index->section.bytes.data)
		index->section.bytes = image_debug_section(image, ".debug_frame");
	index_by_scanning(index);
	atomic_store_explicit(&cfi->debug_frame_ready, true, memory_order_release);
	return index;
}

struct gap {
	uint64_t start, end;
};

// On a miss, narrows the gap to this index's functions on either side of the address.
static bool index_find(const struct index *index, uint64_t address, struct cfi_function *function,
		       struct gap *gap)
{
	size_t low = 0, high = index->count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		uint64_t start = index_at(index, middle).start;
		if (start <= address) {
			low = middle + 1;
		} else {
			high = middle;
			gap->end = MIN(gap->end, start);
		}
	}
	if (!low)
		return false;
	uint64_t offset = index_at(index, low - 1).offset;
	if (cfi_read_entry(&index->section, &offset, function) != CFI_ENTRY_FUNCTION ||
	    function->start > address)
		return false;
	if (address < function->end)
		return true;
	gap->start = MAX(gap->start, function->end);
	return false;
}

bool cfi_find(struct image *image, uint64_t address, struct cfi_function *function)
{
	struct cfi *cfi = image_slot(image, IMAGE_SLOT_CFI, cfi_create, cfi_destroy);
	struct gap gap = { 0, UINT64_MAX };
	if (index_find(&cfi->eh_frame, address, function, &gap) ||
	    index_find(debug_frame_index(cfi, image), address, function, &gap))
		return true;
	*function = (struct cfi_function){ .start = gap.start, .end = gap.end };
	return false;
}
