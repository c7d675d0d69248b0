// The sizes of the blocks behind each call site of a selection, by power of two.
#pragma once

#include "report/query.h"

struct block_size {
	uint32_t key; // As in table_by_line().
	uint64_t min_size, max_size;
	int64_t blocks;
};

// By key, then size. Empty if sizes were not recorded.
struct block_sizes {
	struct block_size *items;
	size_t count, capacity;
};

struct block_sizes block_sizes_by_line(const struct selection *selection);

// Those of one key.
const struct block_size *block_sizes_of(const struct block_sizes *sizes, uint32_t key,
					size_t *ret_count);

void block_sizes_deinit(struct block_sizes *sizes);
