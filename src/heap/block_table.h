// The live blocks of one heap, by address: 16 bytes an entry, in open addressing.
//
// A large table is cut into shards that grow and shrink on their own. It therefore never needs room
// for two copies of itself, and never stops its worker to rehash millions of entries. Blocks that
// are near each other share a shard, so a program that works through its heap in order keeps the
// engine in the processor's caches too.
#pragma once

#include "base/macros.h"

enum {
	BLOCK_REGION_BITS = 18 // Addresses that differ only in these bits share a shard.
};

struct block {
	uint64_t address; // Any value: a program's own heaps choose their ids.
	uint32_t site;	  // 0 marks an empty slot.
	uint32_t amount;  // The ledger's to define.
};

struct block_shard {
	struct block *slots;
	uint32_t mask;
	uint32_t count;
};

struct block_table {
	struct block_shard *shards;
	uint32_t shard_mask;
	uint64_t seed; // Unknown to the program, which could otherwise choose colliding ids.
	size_t slot_count;
};

void block_table_init(struct block_table *table, uint64_t seed);
void block_table_deinit(struct block_table *table);

// Returns the block that had this address before; its site is 0 if there was none.
struct block block_table_put(struct block_table *table, struct block block);

// Removes and returns the block; its site is 0 if there was none.
struct block block_table_take(struct block_table *table, uint64_t address);

// Gives back the memory of shards that are nearly empty.
void block_table_trim(struct block_table *table);

static inline uint64_t block_table_hash(const struct block_table *table, uint64_t address)
{
	__uint128_t product = (__uint128_t)(address ^ table->seed) * 0x9e3779b97f4a7c15;
	return ((uint64_t)product ^ (uint64_t)(product >> 64)) * 0xd6e8feb86659fd93;
}

static inline struct block_shard *block_table_shard(const struct block_table *table,
						    uint64_t address)
{
	if (!table->shard_mask)
		return table->shards;
	return &table->shards[block_table_hash(table, address >> BLOCK_REGION_BITS) >> 48 &
			      table->shard_mask];
}

static inline uint32_t block_shard_home(const struct block_shard *shard, uint64_t hash)
{
	return (uint32_t)(hash >> 24) & shard->mask;
}

// GCC takes a function that only prefetches to have no effect, and drops calls that it has yet to
// inline.
static inline __attribute__((always_inline)) void
block_table_prefetch(const struct block_table *table, uint64_t address)
{
	uint64_t hash = block_table_hash(table, address);
	const struct block_shard *shard = block_table_shard(table, address);
	uint32_t home = block_shard_home(shard, hash);
	__builtin_prefetch(&shard->slots[home], 1);
	// A probe, or the closing of a gap, often runs into the next cache line.
	__builtin_prefetch(&shard->slots[(home + 3) & shard->mask], 1);
}
