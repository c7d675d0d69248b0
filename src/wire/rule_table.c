// The file is a hash table of offsets, followed by the chunks that they point at. Chunks are only
// ever appended, and are complete before their offset is stored.
#include "wire/rule_table.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/macros.h"
#include "wire/shared_file.h"

enum {
	SLOT_BITS = 15,
	SLOTS = 1 << SLOT_BITS,
	MAX_CHUNKS = SLOTS / 4 * 3,
	GROWTH_BYTES = 256 << 10,
};

struct __attribute__((packed, aligned(2))) packed_row {
	uint16_t offset;
	struct rule rule;
};

struct chunk {
	uint64_t module_key, address;
	uint32_t row_count;
	struct packed_row rows[];
};

static uint64_t mix(uint64_t value)
{
	value *= UINT64_C(0x9e3779b97f4a7c15);
	return value ^ value >> 32;
}

uint64_t rule_module_key(const void *build_id, size_t size)
{
	uint64_t key = size;
	for (size_t i = 0; i < size; i++)
		key = mix(key + ((const uint8_t *)build_id)[i]);
	return key ? key : 1;
}

int rule_table_init(struct rule_table *table)
{
	*table = (struct rule_table){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.used_bytes = SLOTS * sizeof(uint32_t),
		.file_bytes = GROWTH_BYTES,
	};
	return shared_file_create("cairn-rules", GROWTH_BYTES, RULE_TABLE_BYTES,
				  F_SEAL_FUTURE_WRITE, &table->fd, &table->memory);
}

void rule_table_deinit(struct rule_table *table)
{
	munmap(table->memory, RULE_TABLE_BYTES);
	close(table->fd);
	pthread_mutex_destroy(&table->lock);
}

// Returns the slot that holds the chunk, or the empty one where it belongs.
static uint32_t find_slot(const void *memory, size_t size, uint64_t module_key, uint64_t address,
			  const struct chunk **chunk_ret)
{
	const _Atomic uint32_t *slots = memory;
	// Neighbouring chunks get neighbouring slots, so that a client touches few pages.
	uint64_t number = address / RULE_CHUNK_BYTES;
	uint32_t slot = (mix(module_key + number / 8) + number % 8) % SLOTS;
	for (;; slot = (slot + 1) % SLOTS) {
		// Pairs with the release in append_chunk().
		uint32_t offset = atomic_load_explicit(&slots[slot], memory_order_acquire);
		const struct chunk *chunk = (const void *)((const char *)memory + offset);
		*chunk_ret = offset ? chunk : NULL;
		if (!offset || (offset + sizeof(*chunk) <= size &&
				chunk->module_key == module_key && chunk->address == address))
			return slot;
	}
}

struct rule rule_table_find(const void *memory, size_t size, uint64_t module_key, uint64_t address)
{
	const struct chunk *chunk;
	uint64_t offset = address % RULE_CHUNK_BYTES;
	find_slot(memory, size, module_key, address - offset, &chunk);
	if (chunk && (const char *)&chunk->rows[chunk->row_count] > (const char *)memory + size)
		chunk = NULL;
	uint32_t low = 0, high = chunk ? chunk->row_count : 0;
	while (low < high) {
		uint32_t middle = (low + high) / 2;
		if (chunk->rows[middle].offset <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? chunk->rows[low - 1].rule : (struct rule){ .kind = RULE_UNKNOWN };
}

static bool reserve(struct rule_table *table, uint64_t bytes)
{
	uint64_t needed = align_up(table->used_bytes + bytes, GROWTH_BYTES);
	if (needed <= table->file_bytes)
		return true;
	// A client can lengthen the file too, and then this finds nothing to do.
	if (needed > RULE_TABLE_BYTES ||
	    (ftruncate(table->fd, (off_t)needed) && lseek(table->fd, 0, SEEK_END) < (off_t)needed))
		return false;
	table->file_bytes = (uint32_t)needed;
	return true;
}

static bool same_rule(struct rule a, struct rule b)
{
	return a.kind == b.kind && a.cfa_offset == b.cfa_offset && a.fp_offset == b.fp_offset;
}

static void pack_rows(struct chunk *chunk, const struct rule_row *rows, size_t row_count)
{
	uint32_t count = 0;
	for (size_t i = 0; i < row_count; i++) {
		uint64_t offset = MAX(rows[i].address, chunk->address) - chunk->address;
		if (offset >= RULE_CHUNK_BYTES)
			break;
		while (count && chunk->rows[count - 1].offset >= offset)
			count--;
		if (!count || !same_rule(chunk->rows[count - 1].rule, rows[i].rule))
			chunk->rows[count++] =
				(struct packed_row){ (uint16_t)offset, rows[i].rule };
	}
	chunk->row_count = count;
}

static bool same_rows(const struct chunk *a, const struct chunk *b)
{
	if (a->row_count != b->row_count)
		return false;
	for (uint32_t i = 0; i < a->row_count; i++) {
		if (a->rows[i].offset != b->rows[i].offset ||
		    !same_rule(a->rows[i].rule, b->rows[i].rule))
			return false;
	}
	return true;
}

static bool append_chunk(struct rule_table *table, uint64_t module_key, uint64_t address,
			 const struct rule_row *rows, size_t row_count)
{
	const struct chunk *old;
	uint32_t slot = find_slot(table->memory, RULE_TABLE_BYTES, module_key, address, &old);
	size_t most = sizeof(*old) + MIN(row_count, RULE_CHUNK_BYTES) * sizeof(old->rows[0]);
	if ((!old && table->chunk_count == MAX_CHUNKS) || !reserve(table, most))
		return false;

	struct chunk *chunk = (void *)((char *)table->memory + table->used_bytes);
	chunk->module_key = module_key;
	chunk->address = address;
	pack_rows(chunk, rows, row_count);
	if (old && same_rows(old, chunk))
		return true;
	atomic_store_explicit((_Atomic uint32_t *)table->memory + slot, table->used_bytes,
			      memory_order_release);
	table->used_bytes += align_up(sizeof(*chunk) + chunk->row_count * sizeof(chunk->rows[0]),
				      _Alignof(struct chunk));
	table->chunk_count += !old;
	return true;
}

bool rule_table_publish(struct rule_table *table, uint64_t module_key, uint64_t chunk,
			const struct rule_row *rows, size_t row_count)
{
	pthread_mutex_lock(&table->lock);
	bool published = append_chunk(table, module_key, chunk, rows, row_count);
	pthread_mutex_unlock(&table->lock);
	return published;
}

bool rule_table_is_roomy(struct rule_table *table)
{
	pthread_mutex_lock(&table->lock);
	bool is_roomy =
		table->chunk_count < MAX_CHUNKS / 4 && table->used_bytes < RULE_TABLE_BYTES / 4;
	pthread_mutex_unlock(&table->lock);
	return is_roomy;
}
