// The live mappings of one heap: disjoint address ranges, any part of which can be removed.
#pragma once

#include "base/macros.h"

struct range_table {
	void *root;
	size_t count;
};

// Part of a mapping has gone. `last` says that nothing of that mapping is left.
typedef void range_removed_fn(void *context, uint32_t site, uint64_t bytes, bool last);

// A zeroed table is empty, and so is one after this call.
void range_table_clear(struct range_table *table);

// The range must be free, and start must be below end.
void range_table_add(struct range_table *table, uint64_t start, uint64_t end, uint32_t site);

void range_table_remove(struct range_table *table, uint64_t start, uint64_t end,
			range_removed_fn *removed, void *context);

bool range_table_contains(const struct range_table *table, uint64_t address);
