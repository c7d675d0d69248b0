// Regions in order of address, shared between forks until one of them changes something. NULL is
// an empty table. Private to src/unwind.
#pragma once

#include "base/vec.h"
#include "unwind/region.h"

enum {
	REGION_TABLE_LIMIT = 1 << 17 // Twice the kernel's default for all kinds of mapping.
};

struct region_slot {
	uint64_t start, end;
	struct region *region;
	// The client said that a module is here. Its records come in order with the samples, so
	// they outrank the maps file, which shows some later moment.
	bool is_announced;
};

struct region_table {
	atomic_uint references;
	VEC(struct region_slot) slots;
};

struct region_table *region_table_share(struct region_table *table);
void region_table_release(struct region_table *table);

// The lowest slot that overlaps the range, or NULL. It is valid until the table changes.
const struct region_slot *region_table_find(const struct region_table *table, uint64_t start,
					    uint64_t end);

// Empties a range, keeping the parts of regions that reach out of it.
void region_table_clear(struct region_table **table, uint64_t start, uint64_t end);

// Puts a region in place of what it overlaps, and takes over the caller's reference.
void region_table_put(struct region_table **table, struct region *region, bool is_announced);
