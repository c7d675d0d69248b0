// Turns the stacks in one program's records into nodes of its trie.
//
// A client sends a stack's frames once, and only its key from then on, so that nearly every sample
// costs one look-up here. One worker uses it.
#pragma once

#include "base/map.h"
#include "heap/dump.h"
#include "unwind/rules.h"
#include "wire/ring_reader.h"

// A worker's memory for one stack at a time.
struct stack_scratch {
	struct unwinder *unwinder;
	struct unwind_frame unwound[WIRE_MAX_FRAMES];
	const struct frame *frames[WIRE_MAX_FRAMES + 1];
};

struct stacks {
	struct stack_trie *trie;
	struct frame_table *frame_table;
	struct space *space;
	struct stack_scratch *scratch;
	struct map by_key;	      // To a referenced stack, with KEY_* in its low bits.
	struct map frames_by_address; // Until the modules next change.
	uint64_t frame_lookups;	      // No fewer than the frames it has added to the table.

	enum {
		KEYS_KEPT,
		KEYS_ASKED_TO_FORGET,
		KEYS_FORGOTTEN
	} forgetting;
	struct unwind_times unwind_times;
	bool check_walks;
	uint64_t walks_compared, walks_differing;
};

struct resolved_stack {
	struct stack *stack; // Not referenced for the caller.
	bool incomplete;
};

// Takes over the space.
void stacks_init(struct stacks *stacks, struct space *space, struct frame_table *frame_table);
void stacks_deinit(struct stacks *stacks);

// For a record that carries its frames; answers its ticket. It may release the stack that had the
// key before, so no earlier result may be in use without a reference.
struct resolved_stack stacks_define(struct stacks *stacks, struct ring_reader *ring, uint64_t key,
				    const struct wire_stack *sent);

enum {
	KEY_INCOMPLETE = 1,
	KEY_USED = 2, // Since the last sweep.
	KEY_FLAGS = KEY_INCOMPLETE | KEY_USED,
};

static inline struct resolved_stack stacks_unpack(uint64_t value)
{
	return (struct resolved_stack){ (struct stack *)(value & ~(uint64_t)KEY_FLAGS),
					value & KEY_INCOMPLETE };
}

struct resolved_stack stacks_unknown(struct stacks *stacks);

static inline struct resolved_stack stacks_find(struct stacks *stacks, uint64_t key)
{
	struct map_entry *entry = map_find(&stacks->by_key, key);
	if (UNLIKELY(!entry))
		return stacks_unknown(stacks);
	entry->value |= KEY_USED;
	return stacks_unpack(entry->value);
}

// These answer the record's ticket.
void stacks_load_module(struct stacks *stacks, struct ring_reader *ring, struct rulebook *rules,
			const struct record_module *module);
void stacks_serve_miss(struct stacks *stacks, struct ring_reader *ring, struct rulebook *rules,
		       const struct record_miss *miss);

// Call it every few seconds. When most keys have fallen out of use, it has the client forget them,
// and later releases their stacks.
void stacks_sweep(struct stacks *stacks, struct ring_reader *ring);

size_t stacks_memory_bytes(const struct stacks *stacks);
