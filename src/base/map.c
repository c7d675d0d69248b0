#include "base/map.h"

#include "base/alloc.h"

void map_deinit(struct map *map)
{
	free(map->slots);
	*map = (struct map){ 0 };
}

static struct map_entry *slot_for(const struct map *map, uint64_t key)
{
	if (!key)
		return &map->slots[map->capacity];
	size_t mask = map->capacity - 1, at = hash_u64(key) & mask;
	while (map->slots[at].key && map->slots[at].key != key)
		at = (at + 1) & mask;
	return &map->slots[at];
}

static void grow(struct map *map)
{
	struct map old = *map;
	map->capacity = old.capacity ? old.capacity * 2 : 8;
	map->slots = xcalloc(map->capacity + 1, sizeof(*map->slots));
	MAP_EACH(entry, &old)
		*slot_for(map, entry->key) = *entry;
	free(old.slots);
}

struct map_entry *map_insert(struct map *map, uint64_t key)
{
	if (map->count * 4 >= map->capacity * 3)
		grow(map);
	struct map_entry *entry = slot_for(map, key);
	if (key ? entry->key == key : map->has_zero)
		return entry;
	*entry = (struct map_entry){ .key = key };
	map->has_zero |= !key;
	map->count++;
	return entry;
}

bool map_remove(struct map *map, uint64_t key)
{
	struct map_entry *entry = map_find(map, key);
	if (!entry)
		return false;
	map->count--;
	if (!key) {
		map->has_zero = false;
		return true;
	}
	// Later entries of the run move into the gap, unless that is before their home slot.
	size_t mask = map->capacity - 1, gap = entry - map->slots;
	for (size_t at = (gap + 1) & mask; map->slots[at].key; at = (at + 1) & mask) {
		size_t home = hash_u64(map->slots[at].key) & mask;
		if (((at - home) & mask) >= ((at - gap) & mask)) {
			map->slots[gap] = map->slots[at];
			gap = at;
		}
	}
	map->slots[gap].key = 0;
	return true;
}

struct map_entry *map_next(const struct map *map, const struct map_entry *entry)
{
	size_t at = entry ? (size_t)(entry - map->slots) + 1 : 0;
	for (; at < map->capacity; at++)
		if (map->slots[at].key)
			return &map->slots[at];
	return at == map->capacity && map->has_zero ? &map->slots[at] : NULL;
}
