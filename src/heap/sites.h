// The accounts of one heap: a site for each (stack, allocating thread, size class).
//
// Sites are known by index, which fits in a block's entry and survives the array's growth. Each
// holds a reference to its stack.
#pragma once

#include "trace/stack_trie.h"

#include <sys/types.h>

// Estimates, already scaled.
struct amount {
	uint64_t bytes;
	uint64_t blocks;
};

struct site {
	struct stack *stack; // NULL while the site is unused.
	pid_t tid;
	uint32_t next; // In its bucket, or in the list of unused sites.
	uint8_t size_class;
	bool incomplete; // Its stack is.
	bool changed;	 // Since the last dump.
	bool active;	 // Since the last sweep.
	uint32_t live_samples;
	struct amount live;
	uint64_t epoch;		// The ledger's when the site last changed.
	struct amount at_epoch; // What was live when that epoch began.
	uint64_t min_size, max_size;
	// Since the last dump.
	uint64_t samples;
	struct amount allocated;
	struct amount temporary;
	// At the last dump.
	struct amount dumped;
	uint32_t dumped_samples;
};

// What a heap knows of one stack, by the stack's slot.
struct stack_use {
	uint32_t sites;
	bool dumped; // Its frames have been in a dump since it last had no site.
};

struct sites {
	struct stack_trie *trie;
	struct site *all; // Index 0 stands for none.
	uint32_t end, capacity;
	uint32_t count;
	uint32_t unused;
	uint32_t *buckets; // As many as capacity.
	struct stack_use *uses;
	uint32_t use_capacity;
};

void sites_init(struct sites *sites, struct stack_trie *trie);
void sites_deinit(struct sites *sites);

uint32_t sites_add(struct sites *sites, struct stack *stack, pid_t tid, uint8_t size_class);

// Releases the sites that hold nothing, and have not changed since the sweep before this one.
void sites_sweep(struct sites *sites);

size_t sites_memory_bytes(const struct sites *sites);

// 0 to 1, 2, 3 to 4, 5 to 8 and so on.
static inline uint8_t size_class_of(uint64_t size)
{
	return size > 1 ? (uint8_t)(64 - __builtin_clzll(size - 1)) : 0;
}

static inline uint32_t *sites_bucket(const struct sites *sites, const struct stack *stack,
				     pid_t tid, uint8_t size_class)
{
	uint64_t key = (uintptr_t)stack + ((uint64_t)tid << 36) + ((uint64_t)size_class << 30);
	uint64_t hash = (key ^ key >> 29) * 0x9e3779b97f4a7c15;
	return &sites->buckets[(hash >> 32) & (sites->capacity - 1)];
}

// 0 if there is none.
static inline uint32_t sites_find(const struct sites *sites, const struct stack *stack, pid_t tid,
				  uint8_t size_class)
{
	uint32_t index = *sites_bucket(sites, stack, tid, size_class);
	while (index) {
		const struct site *site = &sites->all[index];
		if (site->stack == stack && site->tid == tid && site->size_class == size_class)
			break;
		index = site->next;
	}
	return index;
}
