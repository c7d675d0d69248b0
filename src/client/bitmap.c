#include "client/bitmap.h"

#include "client/own_memory.h"

enum {
	LEAF_BYTES = LEAF_WORDS * sizeof(uint64_t),
	MAX_LEAVES = 32768
};

// Every leaf ever mapped. None is unmapped, since a thread may hold its address; it waits here,
// empty, for a later session or a forked child.
static struct {
	_Atomic uint64_t *_Atomic words;
	_Atomic uint64_t address; // One that it covers.
} mapped[MAX_LEAVES] LARGE;
static _Atomic uint32_t mapped_count;

static _Atomic uint64_t *find_or_map_leaf(uint64_t address)
{
	uint32_t count = atomic_load(&mapped_count);
	for (uint32_t i = 0; i < MIN(count, MAX_LEAVES); i++) {
		_Atomic uint64_t *words = atomic_load(&mapped[i].words);
		if (words &&
		    bitmap_leaf_slot(atomic_load(&mapped[i].address)) == bitmap_leaf_slot(address))
			return words;
	}
	uint32_t index = count < MAX_LEAVES ? atomic_fetch_add(&mapped_count, 1) : MAX_LEAVES;
	_Atomic uint64_t *words = index < MAX_LEAVES ? client_map(LEAF_BYTES) : NULL;
	if (!words)
		return NULL;
	own_memory_wipe_on_fork((void *)words, LEAF_BYTES);
	atomic_store(&mapped[index].address, address);
	atomic_store(&mapped[index].words, words);
	return words;
}

_Atomic uint64_t *bitmap_add_leaf(uint64_t address)
{
	_Atomic uint64_t *leaf = find_or_map_leaf(address), *other = NULL;
	if (leaf && !atomic_compare_exchange_strong(bitmap_leaf_slot(address), &other, leaf))
		return other;
	return leaf;
}

void bitmap_prepare(uint64_t address)
{
	_Atomic uint64_t *leaf = bitmap_add_leaf(address);
	if (leaf)
		fault_in_for_writing(&leaf[bitmap_word_index(address)]);
}

void bitmap_clear(void)
{
	uint32_t count = atomic_load(&mapped_count);
	for (uint32_t i = 0; i < MIN(count, MAX_LEAVES); i++) {
		_Atomic uint64_t *words = atomic_load(&mapped[i].words), *in_use = words;
		_Atomic uint64_t *_Atomic *slot = bitmap_leaf_slot(atomic_load(&mapped[i].address));
		if (!words || !atomic_compare_exchange_strong(slot, &in_use, NULL))
			continue;
		own_memory_zero((void *)words, LEAF_BYTES);
		own_memory_wipe_on_fork((void *)words, LEAF_BYTES);
	}
}
