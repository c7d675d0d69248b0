#include "heap/block_table.h"

#include "base/alloc.h"

enum {
	MIN_SLOTS = 16,
	FIRST_SLOTS = 128,
	SHARDS = 2048,
	UNSHARDED_MAX_BLOCKS = 1 << 16,
	// A small table costs little, and the emptier it is, the more probes end at the first slot.
	ROOMY_MAX_SLOTS = 1 << 16,
};

static void shard_init(struct block_table *table, struct block_shard *shard, uint32_t slots)
{
	*shard = (struct block_shard){ .slots = xcalloc(slots, sizeof(struct block)),
				       .mask = slots - 1 };
	table->slot_count += slots;
}

void block_table_init(struct block_table *table, uint64_t seed)
{
	*table = (struct block_table){ .shards = NEW(struct block_shard), .seed = seed };
	shard_init(table, table->shards, FIRST_SLOTS);
}

void block_table_deinit(struct block_table *table)
{
	for (uint32_t i = 0; i <= table->shard_mask; i++)
		free(table->shards[i].slots);
	free(table->shards);
}

// The slot that holds the address, or the empty one where it belongs.
static inline struct block *probe(const struct block_shard *shard, uint64_t hash, uint64_t address)
{
	uint32_t index = block_shard_home(shard, hash);
	while (shard->slots[index].site && shard->slots[index].address != address)
		index = (index + 1) & shard->mask;
	return &shard->slots[index];
}

__attribute__((noinline)) static void resize(struct block_table *table, struct block_shard *shard,
					     uint32_t slots)
{
	struct block_shard old = *shard;
	shard_init(table, shard, slots);
	shard->count = old.count;
	for (const struct block *block = old.slots; block <= old.slots + old.mask; block++)
		if (block->site)
			*probe(shard, block_table_hash(table, block->address), block->address) =
				*block;
	table->slot_count -= (size_t)old.mask + 1;
	free(old.slots);
}

static inline bool is_crowded(const struct block_table *table, const struct block_shard *shard)
{
	uint32_t quarter = (shard->mask + 1) / 4;
	return shard->count > (table->slot_count <= ROOMY_MAX_SLOTS ? quarter : 3 * quarter);
}

static inline struct block put(struct block_table *table, struct block block)
{
	struct block_shard *shard = block_table_shard(table, block.address);
	struct block *slot = probe(shard, block_table_hash(table, block.address), block.address);
	struct block previous = *slot;
	*slot = block;
	shard->count += !previous.site;
	if (UNLIKELY(is_crowded(table, shard)))
		resize(table, shard, 2 * (shard->mask + 1));
	return previous;
}

__attribute__((noinline)) static void cut_into_shards(struct block_table *table)
{
	struct block_shard old = table->shards[0];
	table->shards = xreallocarray(table->shards, SHARDS, sizeof(old));
	table->shard_mask = SHARDS - 1;
	for (size_t i = 0; i < SHARDS; i++)
		shard_init(table, &table->shards[i], MIN_SLOTS);
	for (const struct block *block = old.slots; block <= old.slots + old.mask; block++)
		if (block->site)
			put(table, *block);
	table->slot_count -= (size_t)old.mask + 1;
	free(old.slots);
}

struct block block_table_put(struct block_table *table, struct block block)
{
	if (UNLIKELY(!table->shard_mask && table->shards[0].count >= UNSHARDED_MAX_BLOCKS))
		cut_into_shards(table);
	return put(table, block);
}

// Moves later entries of the run back, so that the table needs no tombstones.
static inline void close_gap(const struct block_table *table, struct block_shard *shard,
			     uint32_t gap)
{
	uint32_t mask = shard->mask;
	for (uint32_t next = (gap + 1) & mask; shard->slots[next].site; next = (next + 1) & mask) {
		uint64_t hash = block_table_hash(table, shard->slots[next].address);
		if (((next - block_shard_home(shard, hash)) & mask) >= ((next - gap) & mask)) {
			shard->slots[gap] = shard->slots[next];
			gap = next;
		}
	}
	shard->slots[gap].site = 0;
}

struct block block_table_take(struct block_table *table, uint64_t address)
{
	struct block_shard *shard = block_table_shard(table, address);
	struct block *slot = probe(shard, block_table_hash(table, address), address);
	struct block block = *slot;
	if (block.site) {
		close_gap(table, shard, (uint32_t)(slot - shard->slots));
		shard->count--;
	}
	return block;
}

void block_table_trim(struct block_table *table)
{
	for (struct block_shard *shard = table->shards; shard <= table->shards + table->shard_mask;
	     shard++) {
		uint32_t slots = shard->mask + 1;
		while (slots > MIN_SLOTS && shard->count < slots / 16)
			slots /= 2;
		if (slots <= shard->mask)
			resize(table, shard, slots);
	}
}
