// Which addresses are recorded blocks: a bit for every 8 bytes, in leaves mapped on demand.
//
// A bit is set before malloc returns and cleared before the real free, so whatever orders the
// program's use of a block orders its bit too, and relaxed accesses are enough. A stale bit only
// costs a free that the engine ignores.
#pragma once

#include "client/state.h"

enum {
	LEAF_WORDS = (1 << LEAF_SPAN_BITS) / 8 / 64
};

static inline _Atomic uint64_t *_Atomic *bitmap_leaf_slot(uint64_t address)
{
	return &this_process.leaves[(address >> LEAF_SPAN_BITS) % LEAF_COUNT];
}

static inline size_t bitmap_word_index(uint64_t address)
{
	return address / 8 / 64 % LEAF_WORDS;
}

static inline unsigned bitmap_bit_index(uint64_t address)
{
	return address / 8 % 64;
}

// The whole cost of an unsampled free.
static inline bool bitmap_has(uint64_t address)
{
	_Atomic uint64_t *leaf =
		atomic_load_explicit(bitmap_leaf_slot(address), memory_order_acquire);
	if (UNLIKELY(!leaf))
		return false;
	uint64_t word =
		atomic_load_explicit(&leaf[bitmap_word_index(address)], memory_order_relaxed);
	return word >> bitmap_bit_index(address) & 1;
}

// Returns NULL if there is no memory.
_Atomic uint64_t *bitmap_add_leaf(uint64_t address);

// Maps and touches what the first block near this address will need.
void bitmap_prepare(uint64_t address);

static inline bool bitmap_add(uint64_t address)
{
	_Atomic uint64_t *leaf =
		atomic_load_explicit(bitmap_leaf_slot(address), memory_order_acquire);
	if (UNLIKELY(!leaf) && !(leaf = bitmap_add_leaf(address)))
		return false;
	atomic_fetch_or_explicit(&leaf[bitmap_word_index(address)],
				 UINT64_C(1) << bitmap_bit_index(address), memory_order_relaxed);
	return true;
}

static inline void bitmap_remove(uint64_t address)
{
	_Atomic uint64_t *leaf =
		atomic_load_explicit(bitmap_leaf_slot(address), memory_order_acquire);
	if (leaf)
		atomic_fetch_and_explicit(&leaf[bitmap_word_index(address)],
					  ~(UINT64_C(1) << bitmap_bit_index(address)),
					  memory_order_relaxed);
}

// Empties it and gives its pages back. Other threads may be using it.
void bitmap_clear(void);
