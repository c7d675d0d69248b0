#include "trace/stack_trie.h"

#include "base/hash.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
	MAX_DEPTH = 6,
	HELD = 200
};

// The trie never looks inside a frame.
static const char places[4];

static const struct frame *place(size_t number)
{
	return (const struct frame *)&places[number];
}

struct held_stack {
	struct stack *stack;
	const struct frame *frames[MAX_DEPTH]; // Outermost first.
	size_t depth;
};

static bool shares_callers(const struct held_stack *a, const struct held_stack *b, size_t depth)
{
	for (size_t i = 0; i < depth; i++) {
		if (i >= b->depth || a->frames[i] != b->frames[i])
			return false;
	}
	return true;
}

static size_t count_distinct_prefixes(const struct held_stack *held)
{
	size_t count = 0;
	for (size_t i = 0; i < HELD; i++) {
		for (size_t depth = 1; depth <= held[i].depth; depth++) {
			size_t earlier = 0;
			while (earlier < i && !shares_callers(&held[i], &held[earlier], depth))
				earlier++;
			count += earlier == i;
		}
	}
	return count;
}

static void test_holds_exactly_the_referenced_stacks(void **state)
{
	(void)state;
	struct stack_trie *trie = stack_trie_create();
	struct held_stack held[HELD] = { 0 };
	for (uint64_t step = 0; step < 20000; step++) {
		uint64_t random = hash_u64(step);
		struct held_stack *one = &held[random % HELD];
		if (one->stack)
			stack_unref(trie, one->stack);
		one->depth = (random >> 16) % (MAX_DEPTH + 1);
		struct stack *stack = stack_trie_root(trie);
		for (size_t i = 0; i < one->depth; i++) {
			one->frames[i] = place((random >> (32 + 2 * i)) % ARRAY_SIZE(places));
			stack = stack_callee(trie, stack, one->frames[i]);
		}
		one->stack = stack_ref(stack);
		assert_in_range(stack->slot, 0, HELD * MAX_DEPTH); // Slots are used again.

		for (struct held_stack *other = held; other < held + HELD; other++) {
			bool same = other->depth == one->depth &&
				    shares_callers(one, other, one->depth);
			if (other->stack)
				assert_int_equal(other->stack == stack, same);
		}
		if (step % 500 == 0)
			assert_int_equal(stack_trie_size(trie), count_distinct_prefixes(held));
	}
	for (size_t i = 0; i < HELD; i++)
		stack_unref(trie, held[i].stack);
	assert_int_equal(stack_trie_size(trie), 0);
	stack_trie_destroy(trie);
}

static void test_insert_takes_the_innermost_frame_first(void **state)
{
	(void)state;
	struct stack_trie *trie = stack_trie_create();
	const struct frame *frames[] = { place(0), place(1) };
	struct stack *stack = stack_trie_insert(trie, frames, ARRAY_SIZE(frames));
	assert_ptr_equal(stack->frame, place(0));
	assert_ptr_equal(stack->caller->frame, place(1));
	assert_ptr_equal(stack->caller->caller, stack_trie_root(trie));
	stack_trie_destroy(trie);
}

static void test_releases_a_very_deep_stack(void **state)
{
	(void)state;
	struct stack_trie *trie = stack_trie_create();
	struct stack *stack = stack_trie_root(trie);
	for (int depth = 0; depth < 1000000; depth++)
		stack = stack_callee(trie, stack, place(0));
	stack_unref(trie, stack_ref(stack));
	assert_int_equal(stack_trie_size(trie), 0);
	stack_trie_destroy(trie);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_holds_exactly_the_referenced_stacks),
		cmocka_unit_test(test_insert_takes_the_innermost_frame_first),
		cmocka_unit_test(test_releases_a_very_deep_stack),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
