#include "heap/block_table.h"

#include "base/alloc.h"

enum {
	MIN_SLOTS = 64,
	SHARDS = 256,
	UNSHARDED_MAX_SLOTS = 1 << 16,
	// A small table costs little, and the emptier it is, the more probes end at the first slot.
	ROOMY_MAX_SLOTS = 1 << 15,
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
	shard_init(table, table->shards, MIN_SLOTS);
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

static void move_blocks(struct block_table *table, struct block_shard old)
{
	for (size_t i = 0; i <= old.mask; i++) {
		if (!old.slots[i].site)
			continue;
		uint64_t hash = block_table_hash(table, old.slots[i].address);
		struct block_shard *shard = block_table_shard(table, hash);
		*probe(shard, hash, old.slots[i].address) = old.slots[i];
		shard->count++;
	}
	table->slot_count -= (size_t)old.mask + 1;
	free(old.slots);
}

__attribute__((noinline)) static void resize(struct block_table *table, struct block_shard *shard,
					     uint32_t slots)
{
	struct block_shard old = *shard;
	if (block_table_is_large(table) || slots <= UNSHARDED_MAX_SLOTS) {
		shard_init(table, shard, slots);
	} else {
		table->shards = xreallocarray(table->shards, SHARDS, sizeof(*shard));
		table->shard_mask = SHARDS - 1;
		// Twice an even share: no shard can be expected to overflow during the move.
		for (size_t i = 0; i < SHARDS; i++)
			shard_init(table, &table->shards[i], 2 * slots / SHARDS);
	}
	move_blocks(table, old);
}

static inline bool is_crowded(const struct block_table *table, const struct block_shard *shard)
{
	uint32_t quarter = (shard->mask + 1) / 4;
	return shard->count > (table->slot_count <= ROOMY_MAX_SLOTS ? quarter : 3 * quarter);
}

struct block block_table_put(struct block_table *table, struct block block)
{
	uint64_t hash = block_table_hash(table, block.address);
	struct block_shard *shard = block_table_shard(table, hash);
	struct block *slot = probe(shard, hash, block.address);
	struct block previous = *slot;
	*slot = block;
	shard->count += !previous.site;
	if (UNLIKELY(is_crowded(table, shard)))
		resize(table, shard, 2 * (shard->mask + 1));
	return previous;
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
	uint64_t hash = block_table_hash(table, address);
	struct block_shard *shard = block_table_shard(table, hash);
	struct block *slot = probe(shard, hash, address);
	struct block block = *slot;
	if (!block.site)
		return block;
	close_gap(table, shard, (uint32_t)(slot - shard->slots));
	uint32_t slots = shard->mask + 1;
	if (UNLIKELY(--shard->count < slots / 16) && slots > MIN_SLOTS &&
	    table->slot_count > ROOMY_MAX_SLOTS)
		resize(table, shard, slots / 2);
	return block;
}
