#include "heap/ledger.h"

#include "base/alloc.h"

#include <math.h>

// Set in a block's amount: the rest is an index into the pool. Otherwise it is the size of a block
// that stands for itself alone.
#define POOLED (UINT32_C(1) << 31)

enum {
	// Sites are released only after a dump. A program that starts threads for ever, under a
	// config with no timer, would otherwise grow without bound. Past this, tid 0 stands in.
	MAX_SITES_BY_THREAD = 1 << 20,
	RANGE_COST_BYTES = 96,
};

void ledger_init(struct ledger *ledger, struct stack_trie *trie, uint64_t seed)
{
	*ledger = (struct ledger){ .byte_remainder = 0.5, .block_remainder = 0.5 };
	block_table_init(&ledger->blocks, seed);
	sites_init(&ledger->sites, trie);
}

static void forget_blocks(struct ledger *ledger)
{
	block_table_deinit(&ledger->blocks);
	range_table_clear(&ledger->ranges);
	VEC_FREE(&ledger->pool.all);
	ledger->pool.unused = 0;
}

void ledger_deinit(struct ledger *ledger)
{
	forget_blocks(ledger);
	sites_deinit(&ledger->sites);
	VEC_FREE(&ledger->changed);
}

static uint32_t pool_store(struct amount_pool *pool, struct amount amount)
{
	if (!pool->unused) {
		if (pool->all.count == POOLED)
			alloc_fail();
		VEC_PUSH(&pool->all, amount);
		return (uint32_t)pool->all.count - 1;
	}
	uint32_t index = pool->unused - 1;
	pool->unused = (uint32_t)pool->all.items[index].bytes;
	pool->all.items[index] = amount;
	return index;
}

static inline uint32_t pack_amount(struct ledger *ledger, struct amount amount)
{
	if (amount.blocks == 1 && amount.bytes < POOLED)
		return (uint32_t)amount.bytes;
	return POOLED | pool_store(&ledger->pool, amount);
}

static inline struct amount unpack_amount(struct ledger *ledger, uint32_t packed)
{
	if (!(packed & POOLED))
		return (struct amount){ packed, 1 };
	uint32_t index = packed & ~POOLED;
	struct amount amount = ledger->pool.all.items[index];
	ledger->pool.all.items[index].bytes = ledger->pool.unused;
	ledger->pool.unused = index + 1;
	return amount;
}

// Every change to a site starts here.
static inline struct site *open_site(struct ledger *ledger, uint32_t index)
{
	struct site *site = &ledger->sites.all[index];
	if (UNLIKELY(!site->changed)) {
		site->changed = true;
		VEC_PUSH(&ledger->changed, index);
	}
	site->active = true;
	if (site->epoch != ledger->epoch) {
		site->epoch = ledger->epoch;
		site->at_epoch = site->live;
	}
	return site;
}

static inline void add_live(struct ledger *ledger, struct site *site, struct amount amount,
			    uint32_t samples)
{
	site->live.bytes += amount.bytes;
	site->live.blocks += amount.blocks;
	site->live_samples += samples;
	ledger->live_bytes += amount.bytes;
	if (ledger->live_bytes > ledger->peak_bytes) {
		ledger->peak_bytes = ledger->live_bytes;
		ledger->epoch++;
	}
}

static inline struct site *remove_live(struct ledger *ledger, uint32_t index, struct amount amount,
				       uint32_t samples)
{
	struct site *site = open_site(ledger, index);
	site->live.bytes -= amount.bytes;
	site->live.blocks -= amount.blocks;
	site->live_samples -= samples;
	ledger->live_bytes -= amount.bytes;
	return site;
}

static inline void accumulate(struct amount *total, struct amount amount)
{
	total->bytes = saturating_add(total->bytes, amount.bytes);
	total->blocks = saturating_add(total->blocks, amount.blocks);
}

double ledger_sample_weight(uint64_t size, uint64_t interval)
{
	if (interval <= 1 || size >= interval || size == 0)
		return 1;
	return -1 / expm1(-(double)size / (double)interval);
}

// Carrying the fraction on to the next sample keeps totals unbiased, and whole numbers let a free
// take back exactly what was added.
static uint64_t round_and_carry(double value, double *remainder)
{
	value = MIN(value + *remainder, (double)LEDGER_MAX_LIVE);
	uint64_t whole = (uint64_t)value;
	*remainder = value - (double)whole;
	return whole;
}

static inline struct amount estimate(struct ledger *ledger, uint64_t size, uint64_t interval)
{
	if (interval <= 1 || size >= interval)
		return (struct amount){ size, 1 };
	double weight = ledger_sample_weight(size, interval);
	return (struct amount){ round_and_carry(weight * (double)size, &ledger->byte_remainder),
				round_and_carry(weight, &ledger->block_remainder) };
}

static inline uint32_t site_for(struct ledger *ledger, const struct allocation *allocation)
{
	struct sites *sites = &ledger->sites;
	uint8_t size_class = size_class_of(allocation->size);
	pid_t tid = allocation->tid;
	uint32_t index = sites_find(sites, allocation->stack, tid, size_class);
	if (UNLIKELY(!index) && sites->count >= MAX_SITES_BY_THREAD) {
		tid = 0;
		index = sites_find(sites, allocation->stack, tid, size_class);
	}
	return index ? index : sites_add(sites, allocation->stack, tid, size_class);
}

static inline void book_allocation(struct ledger *ledger, uint32_t index,
				   const struct allocation *allocation, struct amount amount)
{
	struct site *site = open_site(ledger, index);
	site->min_size = MIN(site->min_size, allocation->size);
	site->max_size = MAX(site->max_size, allocation->size);
	site->samples++;
	site->incomplete = allocation->incomplete;
	ledger->samples++;
	ledger->incomplete_samples += allocation->incomplete;
	accumulate(&site->allocated, amount);
	accumulate(&ledger->allocated, amount);
	add_live(ledger, site, amount, 1);
}

static inline void put_block(struct ledger *ledger, uint64_t address, uint32_t site,
			     struct amount *amount)
{
	amount->bytes = MIN(amount->bytes, LEDGER_MAX_LIVE - ledger->live_bytes);
	struct block block = { address, site, pack_amount(ledger, *amount) };
	struct block previous = block_table_put(&ledger->blocks, block);
	if (UNLIKELY(previous.site))
		remove_live(ledger, previous.site, unpack_amount(ledger, previous.amount), 1);
}

void ledger_allocate(struct ledger *ledger, const struct allocation *allocation)
{
	uint32_t site = site_for(ledger, allocation);
	struct amount amount = estimate(ledger, allocation->size, allocation->interval);
	put_block(ledger, allocation->address, site, &amount);
	book_allocation(ledger, site, allocation, amount);
}

void ledger_free(struct ledger *ledger, uint64_t address, bool temporary,
		 struct freed_block *freed_ret)
{
	struct block block = block_table_take(&ledger->blocks, address);
	struct amount amount = { 0 };
	if (block.site) {
		amount = unpack_amount(ledger, block.amount);
		struct site *site = remove_live(ledger, block.site, amount, 1);
		if (temporary)
			accumulate(&site->temporary, amount);
	}
	if (freed_ret)
		*freed_ret = (struct freed_block){ address, amount, block.site, ledger->sweeps,
						   temporary };
}

void ledger_undo_free(struct ledger *ledger, const struct freed_block *freed)
{
	if (!freed->site || ledger->sweeps - freed->sweeps > 1)
		return;
	struct amount amount = freed->amount;
	put_block(ledger, freed->address, freed->site, &amount);
	struct site *site = open_site(ledger, freed->site);
	if (freed->temporary) {
		// A dump in between may have taken it away already.
		site->temporary.bytes -= MIN(site->temporary.bytes, amount.bytes);
		site->temporary.blocks -= MIN(site->temporary.blocks, amount.blocks);
	}
	add_live(ledger, site, amount, 1);
}

struct unmapping {
	struct ledger *ledger;
	struct unmapped_range *unmapped;
};

static struct amount piece_amount(struct mapped_piece piece)
{
	return (struct amount){ piece.end - piece.start, piece.is_block };
}

static void book_unmapping(void *context, struct mapped_piece piece)
{
	const struct unmapping *unmapping = context;
	remove_live(unmapping->ledger, piece.site, piece_amount(piece), piece.is_block);
	if (unmapping->unmapped)
		VEC_PUSH(&unmapping->unmapped->pieces, piece);
}

void ledger_unmap(struct ledger *ledger, uint64_t start, uint64_t size,
		  struct unmapped_range *unmapped)
{
	if (unmapped) {
		unmapped->pieces.count = 0;
		unmapped->sweeps = ledger->sweeps;
	}
	range_table_remove(&ledger->ranges, start, start + MIN(size, UINT64_MAX - start),
			   book_unmapping, &(struct unmapping){ ledger, unmapped });
}

// Clears the range, and returns how much of it can be booked.
static uint64_t make_room(struct ledger *ledger, uint64_t start, uint64_t size)
{
	ledger_unmap(ledger, start, size, NULL);
	uint64_t room = MIN(UINT64_MAX - start, LEDGER_MAX_LIVE - ledger->live_bytes);
	return MIN(size, room);
}

void ledger_undo_unmap(struct ledger *ledger, const struct unmapped_range *unmapped)
{
	if (ledger->sweeps - unmapped->sweeps > 1)
		return;
	VEC_EACH(old, &unmapped->pieces) {
		struct mapped_piece piece = *old;
		piece.end = piece.start + make_room(ledger, piece.start, piece.end - piece.start);
		if (piece.start == piece.end)
			continue;
		range_table_add(&ledger->ranges, piece);
		add_live(ledger, open_site(ledger, piece.site), piece_amount(piece),
			 piece.is_block);
	}
}

void ledger_map(struct ledger *ledger, const struct allocation *mapping)
{
	uint64_t start = mapping->address, size = make_room(ledger, start, mapping->size);
	if (size == 0)
		return;
	struct mapped_piece piece = { start, start + size, site_for(ledger, mapping), true };
	range_table_add(&ledger->ranges, piece);
	book_allocation(ledger, piece.site, mapping, piece_amount(piece));
}

void ledger_free_all(struct ledger *ledger)
{
	for (uint32_t index = 1; index < ledger->sites.end; index++) {
		const struct site *site = &ledger->sites.all[index];
		if (site->stack && (site->live_samples || site->live.bytes))
			remove_live(ledger, index, site->live, site->live_samples);
	}
	forget_blocks(ledger);
	block_table_init(&ledger->blocks, ledger->blocks.seed);
}

static struct change change_between(struct amount from, struct amount to)
{
	return (struct change){ (int64_t)(to.bytes - from.bytes),
				(int64_t)(to.blocks - from.blocks) };
}

static struct ledger_row dump_site(struct ledger *ledger, struct site *site)
{
	struct stack_use *use = &ledger->sites.uses[site->stack->slot];
	struct ledger_row row = {
		.stack = site->stack,
		.first_of_stack = !use->dumped,
		.incomplete = site->incomplete,
		.tid = site->tid,
		.samples = site->samples,
		.live_samples = (int64_t)site->live_samples - site->dumped_samples,
		.allocated = site->allocated,
		.temporary = site->temporary,
		.live = change_between(site->dumped, site->live),
		.min_size = site->min_size,
		.max_size = site->max_size,
	};
	if (ledger_has_new_peak(ledger)) {
		struct amount at_peak = site->epoch == ledger->epoch ? site->at_epoch : site->live;
		row.to_peak = change_between(site->dumped, at_peak);
	}
	use->dumped = true;
	site->changed = false;
	site->samples = 0;
	site->allocated = site->temporary = (struct amount){ 0 };
	site->dumped = site->live;
	site->dumped_samples = site->live_samples;
	return row;
}

void ledger_dump(struct ledger *ledger, ledger_row_fn *take_row, void *context)
{
	VEC_EACH(index, &ledger->changed) {
		struct ledger_row row = dump_site(ledger, &ledger->sites.all[*index]);
		take_row(context, &row);
	}
	ledger->changed.count = 0;
	ledger->dumped_epoch = ledger->epoch;
}

void ledger_sweep(struct ledger *ledger)
{
	block_table_trim(&ledger->blocks);
	sites_sweep(&ledger->sites);
	ledger->sweeps++;
}

size_t ledger_memory_bytes(const struct ledger *ledger)
{
	return ledger->blocks.slot_count * sizeof(struct block) +
	       sites_memory_bytes(&ledger->sites) +
	       ledger->pool.all.capacity * sizeof(struct amount) +
	       ledger->changed.capacity * sizeof(uint32_t) +
	       ledger->ranges.count * RANGE_COST_BYTES;
}
