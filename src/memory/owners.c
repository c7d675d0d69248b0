#include "memory/owners.h"

#include <string.h>

// How many ranges end above address.
static size_t count_above(const owner_map *map, uint64_t address)
{
	size_t low = 0;
	for (size_t high = map->count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (map->items[middle].end > address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

enum memory_owner owner_map_find(const owner_map *map, uint64_t address, uint64_t *end)
{
	size_t count = count_above(map, address);
	const struct owned_range *range = count ? &map->items[count - 1] : NULL;
	if (range && range->start <= address) {
		*end = range->end;
		return range->owner;
	}
	*end = range ? range->start : UINT64_MAX;
	return MEMORY_OWNER_NONE;
}

static void append_below(struct owned_range *ranges, size_t *count, struct owned_range range)
{
	if (range.start >= range.end || range.owner == MEMORY_OWNER_NONE)
		return;
	struct owned_range *last = *count ? &ranges[*count - 1] : NULL;
	if (last && last->owner == range.owner && last->start == range.end)
		last->start = range.start;
	else
		ranges[(*count)++] = range;
}

void owner_map_set(owner_map *map, uint64_t start, uint64_t size, enum memory_owner owner)
{
	uint64_t end = start + size;
	if (end <= start)
		return;
	// The ranges in [first, last) overlap or touch the new one.
	size_t first = count_above(map, end);
	if (first && map->items[first - 1].start <= end)
		first--;
	size_t last = start ? count_above(map, start - 1) : map->count;

	struct owned_range kept[3];
	size_t count = 0;
	if (first < last)
		append_below(kept, &count,
			     (struct owned_range){ end, map->items[first].end,
						   map->items[first].owner });
	append_below(kept, &count, (struct owned_range){ start, end, owner });
	if (first < last)
		append_below(kept, &count,
			     (struct owned_range){ map->items[last - 1].start, start,
						   map->items[last - 1].owner });
	if (map->count - (last - first) + count > OWNERS_MAX_RANGES)
		count = 0;

	size_t tail = map->count - last;
	VEC_RESERVE(map, first + count + tail);
	memmove(map->items + first + count, map->items + last, tail * sizeof(kept[0]));
	memcpy(map->items + first, kept, count * sizeof(kept[0]));
	map->count = first + count + tail;
}
