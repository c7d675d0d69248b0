#include "base/intern.h"

#include <string.h>

void interner_deinit(struct interner *interner)
{
	VEC_EACH(block, &interner->blocks)
		free(*block);
	VEC_FREE(&interner->blocks);
	VEC_FREE(&interner->entries);
	map_deinit(&interner->numbers);
	*interner = (struct interner){ 0 };
}

static uint32_t probe(const struct interner *interner, const void *bytes, size_t size,
		      uint64_t *key)
{
	for (*key = hash_bytes(bytes, size);; ++*key) {
		const struct map_entry *entry = map_find(&interner->numbers, *key);
		if (!entry)
			return INTERN_NONE;
		const struct interned *known = &interner->entries.items[entry->value];
		if (known->size == size && (!size || !memcmp(known->bytes, bytes, size)))
			return (uint32_t)entry->value;
	}
}

static const char *store(struct interner *interner, const void *bytes, size_t size)
{
	size_t needed = align_up(size + 1, 8);
	if (needed > interner->room_size) {
		size_t usual = (size_t)256 << MIN(interner->blocks.count, 10);
		interner->room_size = MAX(needed, usual);
		interner->room = xmalloc(interner->room_size);
		VEC_PUSH(&interner->blocks, interner->room);
	}
	char *copy = interner->room;
	if (size)
		memcpy(copy, bytes, size);
	copy[size] = '\0';
	interner->room += needed;
	interner->room_size -= needed;
	return copy;
}

uint32_t intern(struct interner *interner, const void *bytes, size_t size, bool *added)
{
	uint64_t key;
	uint32_t number = probe(interner, bytes, size, &key);
	if (added)
		*added = number == INTERN_NONE;
	if (number != INTERN_NONE)
		return number;
	if (size > UINT32_MAX || interner->entries.count >= INTERN_NONE)
		alloc_fail();
	number = (uint32_t)interner->entries.count;
	VEC_PUSH(&interner->entries, { store(interner, bytes, size), (uint32_t)size });
	map_insert(&interner->numbers, key)->value = number;
	return number;
}

uint32_t intern_text(struct interner *interner, const char *text)
{
	return intern(interner, text, strlen(text), NULL);
}

uint32_t interner_find(const struct interner *interner, const void *bytes, size_t size)
{
	uint64_t key;
	return probe(interner, bytes, size, &key);
}
