#include "trace/stack_trie.h"

#include "base/alloc.h"

enum {
	FIRST_BUCKET_COUNT = 64,
	FIRST_BLOCK_STACKS = 32,
	MAX_BLOCK_STACKS = 4096
};

// Stacks are cut from blocks that grow with the trie, since most processes have only a few.
struct stack_block {
	struct stack_block *previous;
	uint32_t count;
	struct stack stacks[];
};

struct stack_trie {
	struct stack root;
	struct stack **buckets; // Chains of stacks, by caller and frame.
	size_t bucket_count;	// A power of two.
	size_t size;
	struct stack *released; // Linked through next_in_bucket. They keep their slots.
	struct stack_block *block;
	uint32_t block_unused;
	uint32_t slot_count;
	struct stack_watcher *watchers;
};

struct stack_trie *stack_trie_create(void)
{
	struct stack_trie *trie = NEW(struct stack_trie);
	trie->bucket_count = FIRST_BUCKET_COUNT;
	trie->buckets = xcalloc(trie->bucket_count, sizeof(struct stack *));
	trie->slot_count = 1; // The root has slot 0.
	return trie;
}

void stack_trie_destroy(struct stack_trie *trie)
{
	if (!trie)
		return;
	while (trie->block) {
		struct stack_block *previous = trie->block->previous;
		free(trie->block);
		trie->block = previous;
	}
	free(trie->buckets);
	free(trie);
}

struct stack *stack_trie_root(struct stack_trie *trie)
{
	return &trie->root;
}

size_t stack_trie_size(const struct stack_trie *trie)
{
	return trie->size;
}

static struct stack **bucket_of(const struct stack_trie *trie, const struct stack *caller,
				const struct frame *frame)
{
	uint64_t hash = (uintptr_t)caller * UINT64_C(0x9e3779b97f4a7c15);
	hash = (hash ^ (uintptr_t)frame) * UINT64_C(0xd6e8feb86659fd93);
	return &trie->buckets[(hash >> 32) & (trie->bucket_count - 1)];
}

static void add_to_bucket(struct stack_trie *trie, struct stack *stack)
{
	struct stack **bucket = bucket_of(trie, stack->caller, stack->frame);
	stack->next_in_bucket = *bucket;
	*bucket = stack;
}

// Goes through the blocks, since following the chains would miss the cache at every stack. The trie
// has never been larger, so none of their stacks is a released one.
static void double_buckets(struct stack_trie *trie)
{
	free(trie->buckets);
	trie->bucket_count *= 2;
	trie->buckets = xcalloc(trie->bucket_count, sizeof(struct stack *));
	for (struct stack_block *block = trie->block; block; block = block->previous) {
		for (uint32_t i = block == trie->block ? trie->block_unused : 0; i < block->count;
		     i++)
			add_to_bucket(trie, &block->stacks[i]);
	}
}

// Only the slot of the result is set.
static struct stack *unused_stack(struct stack_trie *trie)
{
	struct stack *stack = trie->released;
	if (stack) {
		trie->released = stack->next_in_bucket;
		return stack;
	}
	if (!trie->block_unused) {
		uint32_t count = MIN(MAX(trie->slot_count, FIRST_BLOCK_STACKS), MAX_BLOCK_STACKS);
		struct stack_block *block = xmalloc(sizeof(*block) + count * sizeof(struct stack));
		block->previous = trie->block;
		block->count = count;
		trie->block = block;
		trie->block_unused = count;
	}
	stack = &trie->block->stacks[--trie->block_unused];
	stack->slot = trie->slot_count++;
	return stack;
}

static struct stack *add_callee(struct stack_trie *trie, struct stack *caller,
				const struct frame *frame)
{
	if (++trie->size > trie->bucket_count)
		double_buckets(trie);
	struct stack *stack = unused_stack(trie);
	*stack = (struct stack){ .caller = stack_ref(caller), .frame = frame, .slot = stack->slot };
	add_to_bucket(trie, stack);
	return stack;
}

// In a large trie each step of a search misses the cache, so the buckets come last.
static struct stack *find_callee(const struct stack_trie *trie, const struct stack *caller,
				 const struct frame *frame)
{
	if (caller->other_callee && caller->other_callee->frame == frame)
		return caller->other_callee;
	// Each callee holds a reference, so there is none but those two.
	if (caller->references == (uint32_t)(!!caller->last_callee + !!caller->other_callee))
		return NULL;
	struct stack *stack = *bucket_of(trie, caller, frame);
	while (stack && (stack->caller != caller || stack->frame != frame))
		stack = stack->next_in_bucket;
	return stack;
}

struct stack *stack_callee_slow(struct stack_trie *trie, struct stack *caller,
				const struct frame *frame)
{
	struct stack *stack = find_callee(trie, caller, frame) ?: add_callee(trie, caller, frame);
	caller->other_callee = caller->last_callee;
	caller->last_callee = stack;
	return stack;
}

struct stack *stack_trie_insert(struct stack_trie *trie, const struct frame *const *frames,
				size_t count)
{
	struct stack *stack = &trie->root;
	while (count)
		stack = stack_callee(trie, stack, frames[--count]);
	return stack;
}

static void release(struct stack_trie *trie, struct stack *stack)
{
	struct stack **link = bucket_of(trie, stack->caller, stack->frame);
	while (*link != stack)
		link = &(*link)->next_in_bucket;
	*link = stack->next_in_bucket;
	if (stack->caller->last_callee == stack)
		stack->caller->last_callee = NULL;
	if (stack->caller->other_callee == stack)
		stack->caller->other_callee = NULL;
	for (struct stack_watcher *watcher = trie->watchers; watcher; watcher = watcher->next)
		watcher->released(watcher, stack->slot);
	stack->next_in_bucket = trie->released;
	trie->released = stack;
	trie->size--;
}

void stack_unref(struct stack_trie *trie, struct stack *stack)
{
	for (; --stack->references == 0 && stack->caller; stack = stack->caller)
		release(trie, stack);
}

void stack_trie_watch(struct stack_trie *trie, struct stack_watcher *watcher)
{
	watcher->next = trie->watchers;
	trie->watchers = watcher;
}

void stack_trie_unwatch(struct stack_trie *trie, struct stack_watcher *watcher)
{
	struct stack_watcher **link = &trie->watchers;
	while (*link != watcher)
		link = &(*link)->next;
	*link = watcher->next;
}
