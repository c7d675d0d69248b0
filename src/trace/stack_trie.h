// Call stacks as nodes of a trie, so that equal stacks are equal pointers and share their callers.
//
// A trie belongs to one thread at a time and may serve any number of processes and heaps. A stack
// lives while it has references or callees. Look-ups add no reference: call stack_ref() on a result
// before the next stack_unref(), which may free stacks that have none.
#pragma once

#include "base/macros.h"

struct frame;
struct stack_trie;

// Read only, outside stack_trie.c.
struct stack {
	struct stack *caller;	    // NULL for the root, which is the empty stack.
	const struct frame *frame;  // The innermost frame; NULL for the root.
	struct stack *last_callee;  // The one found last, which is usually the one wanted next.
	struct stack *other_callee; // The one before that, or NULL.
	struct stack *next_in_bucket;
	uint32_t references; // Callees included.
	uint32_t slot;	     // Small and unique among live stacks: an index for side tables.
};

struct stack_trie *stack_trie_create(void);

// Frees all stacks, whatever their references. Destroy the trie's writers first. Accepts NULL.
void stack_trie_destroy(struct stack_trie *trie);

struct stack *stack_trie_root(struct stack_trie *trie);

// How many stacks are live, the root left out.
size_t stack_trie_size(const struct stack_trie *trie);

// For a frame that is not that of `last_callee`.
struct stack *stack_callee_slow(struct stack_trie *trie, struct stack *caller,
				const struct frame *frame);

// The stack that has one more frame on the inside; made if it is new.
static inline struct stack *stack_callee(struct stack_trie *trie, struct stack *caller,
					 const struct frame *frame)
{
	struct stack *last = caller->last_callee;
	return last && last->frame == frame ? last : stack_callee_slow(trie, caller, frame);
}

// The frames come innermost first, as unwinders give them.
struct stack *stack_trie_insert(struct stack_trie *trie, const struct frame *const *frames,
				size_t count);

static inline struct stack *stack_ref(struct stack *stack)
{
	stack->references++;
	return stack;
}

// With the last reference, frees the stack and those of its callers that nothing else needs.
void stack_unref(struct stack_trie *trie, struct stack *stack);

// For stack writers, which must forget a stack's id before its slot is used again.
struct stack_watcher {
	void (*released)(struct stack_watcher *watcher, uint32_t slot);
	struct stack_watcher *next;
};

void stack_trie_watch(struct stack_trie *trie, struct stack_watcher *watcher);
void stack_trie_unwatch(struct stack_trie *trie, struct stack_watcher *watcher);
