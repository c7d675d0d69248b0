// Hooks on a foreign allocator's own entry points. All their arguments are integers or pointers,
// so one signature serves them all. They keep no state across the real call, which may throw.
#include <string.h>

#include "client/foreign.h"
#include "client/malloc_heap.h"

#define PARAMETERS uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f
#define CALL_ORIGINAL(name) ((void *(*)(PARAMETERS))originals[INDEX_##name])(a, b, c, d, e, f)

// A size that says that the result is not a new block.
#define NONE SIZE_MAX
// An aligned block starts at most this far into the space that mimalloc set aside for it.
#define MAX_ALIGNMENT_GAP (64 * KIB)

enum {
#define X(kind, name, ...) INDEX_##name,
#include "client/foreign_entry_points.def"
#undef X
	ENTRY_POINT_COUNT
};

static void *originals[ENTRY_POINT_COUNT] LARGE;

static __attribute__((noinline)) void record_block(void *block, size_t size)
{
	malloc_record(block, size, sampler_pick(size), CALLER());
}

static void *allocated(void *block, size_t size)
{
	if (block && size != NONE && !sampler_skips(size))
		record_block(block, size);
	return block;
}

static size_t text_size(const char *text)
{
	return text ? strlen(text) + 1 : 0;
}

static void *resized(uintptr_t old, bool was_recorded, bool survives, void *block, size_t size)
{
	if (!block && was_recorded && survives)
		malloc_resize_undo((void *)old);
	return allocated(block, size);
}

#define ALLOCATE(name, size)                       \
	static void *hook_##name(PARAMETERS)       \
	{                                          \
		void *block = CALL_ORIGINAL(name); \
		return allocated(block, size);     \
	}

#define ALLOCATE_INTO(name, size)                                 \
	static int hook_##name(PARAMETERS)                        \
	{                                                         \
		int failure = (int)(intptr_t)CALL_ORIGINAL(name); \
		allocated(failure ? NULL : *(void **)a, size);    \
		return failure;                                   \
	}

#define FREE(name)                          \
	static void hook_##name(PARAMETERS) \
	{                                   \
		malloc_forget((void *)a);   \
		CALL_ORIGINAL(name);        \
	}

// `survives` says whether the old block is still there when the result is NULL.
#define RESIZE_AS(name, old, size, survives)                                            \
	static void *hook_##name(PARAMETERS)                                            \
	{                                                                               \
		bool was_recorded = malloc_resize_begin((void *)(old));                 \
		return resized(old, was_recorded, survives, CALL_ORIGINAL(name), size); \
	}
#define RESIZE(name, old, size) RESIZE_AS(name, old, size, (size) != 0)
#define EXPAND(name, old, size) RESIZE_AS(name, old, size, true)
#define REPLACE(name, old, size) RESIZE_AS(name, old, size, false)
#define CUSTOM(name)

#define X(kind, ...) kind(__VA_ARGS__)
#include "client/foreign_entry_points.def"
#undef X

// Resizes a in place to between b and b + c bytes, and returns the size that it then has.
static size_t hook_xallocx(PARAMETERS)
{
	size_t size = (size_t)CALL_ORIGINAL(xallocx);
	if (size >= b) {
		malloc_forget((void *)a);
		allocated((void *)a, b + MIN(size - b, c));
	}
	return size;
}

// Resizes the block that `place` points to, and returns 0 or an errno value.
static int resize_through(void *original, void **place, size_t count, size_t size)
{
	void *old = place ? *place : NULL;
	bool was_recorded = malloc_resize_begin(old);
	int failure = ((int (*)(void **, size_t, size_t))original)(place, count, size);
	resized((uintptr_t)old, was_recorded, failure, failure || !place ? NULL : *place,
		count * size);
	return failure;
}

static int hook_mi_reallocarr(void **place, size_t count, size_t size)
{
	return resize_through(originals[INDEX_mi_reallocarr], place, count, size);
}

static int hook_reallocarr(void **place, size_t count, size_t size)
{
	return resize_through(originals[INDEX_reallocarr], place, count, size);
}

static bool forget_visited(const void *heap, const void *area, char *block, size_t size, void *data)
{
	(void)heap, (void)area, (void)data;
	for (size_t offset = 0; block && offset < MIN(size, MAX_ALIGNMENT_GAP); offset += 8)
		malloc_forget(block + offset);
	return true;
}

// Frees all of a heap's blocks at once.
static void hook_mi_heap_destroy(void *heap)
{
	bool (*visit_blocks)(const void *, bool, __typeof__(forget_visited) *, void *) =
		loaded_object_function(foreign_allocator(), "mi_heap_visit_blocks");
	if (heap && visit_blocks && client_current_session())
		visit_blocks(heap, true, forget_visited, NULL);
	((void (*)(void *))originals[INDEX_mi_heap_destroy])(heap);
}

// Not a table of pointers, which the loader would have to relocate in every process.
struct entry_point foreign_entry_point(size_t index)
{
	switch (index) {
#define X(kind, name, ...)                                                       \
	case INDEX_##name:                                                       \
		return (struct entry_point){ #name, (void (*)(void))hook_##name, \
					     &originals[index] };
#include "client/foreign_entry_points.def"
#undef X
	default:
		return (struct entry_point){ NULL, NULL, NULL };
	}
}
