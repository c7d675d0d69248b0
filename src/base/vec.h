// A typed growing array. A zeroed one is empty. The macros take a pointer to the vector and
// evaluate it more than once.
//
//   VEC(int) numbers = { 0 };
//   VEC_PUSH(&numbers, 7);
//   VEC_EACH(number, &numbers)
//           printf("%d\n", *number);
//   VEC_FREE(&numbers);
#pragma once

#include "base/alloc.h"

#define VEC(type)                \
	struct {                 \
		type *items;     \
		size_t count;    \
		size_t capacity; \
	}

void *vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
	__attribute__((returns_nonnull));

#define VEC_ITEM_SIZE(vec) sizeof(__typeof__(*(vec)->items))

#define VEC_RESERVE(vec, wanted)                                         \
	((void)(UNLIKELY((wanted) > (vec)->capacity || !(vec)->items) && \
		((vec)->items =                                          \
			 vec_grow((vec)->items, &(vec)->capacity, wanted, VEC_ITEM_SIZE(vec)))))

// The value is worked out first, so it may refer to the vector. It may be a compound literal.
#define VEC_PUSH(vec, ...)                                       \
	({                                                       \
		__typeof__(*(vec)->items) pushed_ = __VA_ARGS__; \
		VEC_RESERVE(vec, (vec)->count + 1);              \
		(void)((vec)->items[(vec)->count++] = pushed_);  \
	})

// New items are zeroed.
#define VEC_RESIZE(vec, new_count)                                                        \
	({                                                                                \
		size_t resized_ = (new_count);                                            \
		VEC_RESERVE(vec, resized_);                                               \
		if (resized_ > (vec)->count)                                              \
			__builtin_memset((vec)->items + (vec)->count, 0,                  \
					 (resized_ - (vec)->count) * VEC_ITEM_SIZE(vec)); \
		(void)((vec)->count = resized_);                                          \
	})

#define VEC_LAST(vec) ((vec)->items[(vec)->count - 1])
#define VEC_POP(vec) ((vec)->items[--(vec)->count])

// Fills the gap with the last item.
#define VEC_SWAP_REMOVE(vec, index) ((void)((vec)->items[index] = VEC_LAST(vec), (vec)->count--))

#define VEC_SORT(vec, compare)                                                             \
	((vec)->count > 1 ? qsort((vec)->items, (vec)->count, VEC_ITEM_SIZE(vec), compare) \
			  : (void)0)

#define VEC_FREE(vec) \
	(free((vec)->items), (vec)->items = NULL, (void)((vec)->count = (vec)->capacity = 0))

// `item` is a pointer to each item in turn. The vector must not grow meanwhile.
// NOLINTBEGIN(bugprone-macro-parentheses): item is a name to declare.
#define VEC_EACH(item, vec)                                  \
	for (__typeof__(*(vec)->items) *item = (vec)->items; \
	     item && item < (vec)->items + (vec)->count; item++)
// NOLINTEND(bugprone-macro-parentheses)

// For CLEANUP(drop_vec) on any vector.
static inline void drop_vec(void *vec)
{
	drop_free(vec);
}
