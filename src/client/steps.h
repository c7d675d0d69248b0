// The rule table is too slow to search for every frame, so each session caches "steps": rules
// packed into a word with the return address that they are for.
//
// An entry is `step ^ pc << STEP_PC_SHIFT`, in the slot that the low bits of pc choose. Undoing
// that with any other pc leaves bits above STEP_LIMIT set.
#pragma once

#include "arch/rule.h"
#include "client/session.h"

enum {
	STEP_SLOTS = 1 << STEP_CACHE_BITS,
	STEP_PC_SHIFT = 64 - ADDRESS_BITS,
	STEP_MAX_CFA_OFFSET = 0xffff, // The low bits.
	STEP_FP_SHIFT = 16,	      // Eight bits: how far below the CFA the caller's fp is, or 0.
	// In order of how far they take the walker off its fast path.
	STEP_FROM_FP = 1 << 24,
	STEP_UNLOADABLE = 1 << 25,
	STEP_END = 1 << 26,
	STEP_OWN = 1 << 27,
	STEP_GUESS = 1 << 28,
	STEP_LIMIT = 1 << 29,
	STEP_MAY_GO_STALE = STEP_UNLOADABLE | STEP_GUESS,
};

static inline bool steps_are_cached(const struct session *session)
{
	return atomic_load_explicit(&session->uncached_steps, memory_order_relaxed) >=
	       UNCACHED_STEPS;
}

// Pairs with the stores in steps_add(): a sample is claimed after the record of a step's module.
static inline uint64_t steps_entry(const struct session_tables *tables, int way, uint64_t pc)
{
	return atomic_load_explicit(&tables->steps[way][pc % STEP_SLOTS], memory_order_acquire);
}

// STEP_LIMIT or more if the way has none for this pc.
static inline uint64_t steps_in_way(const struct session_tables *tables, int way, uint64_t pc)
{
	uint64_t entry = steps_entry(tables, way, pc);
	return entry ? entry ^ pc << STEP_PC_SHIFT : UINT64_MAX;
}

// The same for both ways.
uint64_t steps_find(const struct session *session, uint64_t pc);

// Caches the rule, if a step can express it. `flags` are STEP_UNLOADABLE, STEP_OWN and STEP_GUESS.
void steps_add(struct session *session, uint64_t pc, struct rule rule, uint64_t flags);

struct rule rule_of_step(uint64_t step);

// Drops the steps of code that has been unloaded.
void steps_forget_range(struct session *session, uint64_t start, uint64_t end);
