// Sorting and searching arrays of structs that begin with a uint64_t address.
#pragma once

#include "base/vec.h"

// How many items have an address of at most `address`.
static inline size_t sorted_count_up_to(const void *items, size_t count, size_t item_size,
					uint64_t address)
{
	size_t low = 0;
	while (low < count) {
		size_t middle = low + (count - low) / 2;
		if (*(const uint64_t *)((const char *)items + middle * item_size) <= address)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

#define SORTED_COUNT_UP_TO(vec, address) \
	sorted_count_up_to((vec)->items, (vec)->count, VEC_ITEM_SIZE(vec), address)

// Items with the same address keep their order.
void sorted_sort(void *items, size_t count, size_t item_size);

#define SORTED_SORT(vec) sorted_sort((vec)->items, (vec)->count, VEC_ITEM_SIZE(vec))
