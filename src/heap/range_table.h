// The live mappings of one heap: disjoint address ranges, any part of which can be removed.
#pragma once

#include "base/macros.h"

struct range_table {
	void *root;
	size_t count;
};

struct mapped_piece {
	uint64_t start, end;
	uint32_t site;
	// When adding: the piece counts as a block. When removed: it was the last of such a piece.
	bool is_block;
};

typedef void range_removed_fn(void *context, struct mapped_piece piece);

// A zeroed table is empty, and so is one after this call.
void range_table_clear(struct range_table *table);

// The range must be free, and start must be below end.
void range_table_add(struct range_table *table, struct mapped_piece piece);

void range_table_remove(struct range_table *table, uint64_t start, uint64_t end,
			range_removed_fn *removed, void *context);
