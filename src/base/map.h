// A hash map from any 64-bit key to a number or a pointer. A zeroed one is empty. Not synchronised.
// A pointer to an entry is valid until the next insertion or removal.
#pragma once

#include "base/hash.h"

struct map_entry {
	uint64_t key;
	union {
		uint64_t value;
		void *pointer;
	};
};

struct map {
	// Linear probing, with key 0 for a free slot. One more slot at the end holds key 0 itself.
	struct map_entry *slots;
	size_t capacity; // 0 or a power of two.
	size_t count;
	bool has_zero;
};

void map_deinit(struct map *map); // Leaves it empty. Also for CLEANUP().

static inline struct map_entry *map_find(const struct map *map, uint64_t key)
{
	if (UNLIKELY(!key || !map->count))
		return !key && map->has_zero ? &map->slots[map->capacity] : NULL;
	size_t mask = map->capacity - 1;
	for (size_t at = hash_u64(key) & mask;; at = (at + 1) & mask) {
		if (map->slots[at].key == key)
			return &map->slots[at];
		if (!map->slots[at].key)
			return NULL;
	}
}

// Finds the key's entry, or adds one with value 0.
struct map_entry *map_insert(struct map *map, uint64_t key) __attribute__((returns_nonnull));

// Returns whether the key was there.
bool map_remove(struct map *map, uint64_t key);

static inline void *map_get_pointer(const struct map *map, uint64_t key)
{
	const struct map_entry *entry = map_find(map, key);
	return entry ? entry->pointer : NULL;
}

// The entry after `entry`, or the first for NULL, in no particular order.
struct map_entry *map_next(const struct map *map, const struct map_entry *entry);

// Keys must not be added or removed meanwhile.
// NOLINTBEGIN(bugprone-macro-parentheses): entry is a name to declare.
#define MAP_EACH(entry, map) \
	for (struct map_entry *entry = map_next(map, NULL); entry; entry = map_next(map, entry))
// NOLINTEND(bugprone-macro-parentheses)
