#include "unwind/region_table.h"

#include <string.h>

struct region_table *region_table_share(struct region_table *table)
{
	if (table)
		atomic_fetch_add(&table->references, 1);
	return table;
}

void region_table_release(struct region_table *table)
{
	if (!table || atomic_fetch_sub(&table->references, 1) != 1)
		return;
	VEC_EACH(slot, &table->slots)
		mapping_unref(&slot->region->mapping);
	VEC_FREE(&table->slots);
	free(table);
}

static struct region_table *make_private(struct region_table **table)
{
	struct region_table *shared = *table;
	if (shared && atomic_load(&shared->references) == 1)
		return shared;
	struct region_table *copy = NEW(struct region_table);
	atomic_init(&copy->references, 1);
	for (size_t i = 0; shared && i < shared->slots.count; i++) {
		VEC_PUSH(&copy->slots, shared->slots.items[i]);
		mapping_ref(&shared->slots.items[i].region->mapping);
	}
	region_table_release(shared);
	return *table = copy;
}

static size_t first_ending_after(const struct region_table *table, uint64_t address)
{
	size_t low = 0, high = table->slots.count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (table->slots.items[middle].end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct region_slot *region_table_find(const struct region_table *table, uint64_t start,
					    uint64_t end)
{
	if (!table)
		return NULL;
	size_t at = first_ending_after(table, start);
	bool overlaps = at < table->slots.count && table->slots.items[at].start < end;
	return overlaps ? &table->slots.items[at] : NULL;
}

static void insert(struct region_table *table, struct region *region, bool is_announced)
{
	struct region_slot slot = { region->mapping.start, region->mapping.end, region,
				    is_announced };
	size_t at = first_ending_after(table, slot.start);
	VEC_PUSH(&table->slots, slot);
	struct region_slot *place = &table->slots.items[at];
	memmove(place + 1, place, (table->slots.count - 1 - at) * sizeof(slot));
	*place = slot;
}

void region_table_clear(struct region_table **table, uint64_t start, uint64_t end)
{
	while (region_table_find(*table, start, end)) {
		struct region_table *own = make_private(table);
		size_t at = first_ending_after(own, start);
		struct region_slot *place = &own->slots.items[at], old = *place;
		memmove(place, place + 1, (--own->slots.count - at) * sizeof(old));
		if (old.start < start)
			insert(own, region_create_part(old.region, old.start, start),
			       old.is_announced);
		if (old.end > end)
			insert(own, region_create_part(old.region, end, old.end), old.is_announced);
		mapping_unref(&old.region->mapping);
	}
}

void region_table_put(struct region_table **table, struct region *region, bool is_announced)
{
	region_table_clear(table, region->mapping.start, region->mapping.end);
	if (make_private(table)->slots.count < REGION_TABLE_LIMIT)
		insert(*table, region, is_announced);
	else
		mapping_unref(&region->mapping);
}
