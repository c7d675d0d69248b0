// glibc's allocation functions. An unsampled call is a few instructions and a tail call; the rest
// is in a function of its own, so that the hook needs no frame. C++ `new` comes through these.
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

#include "client/allocator.h"
#include "client/malloc_heap.h"

// The usual way through one of these is fetched as a single cache line.
#define HOT_HOOK EXPORT __attribute__((aligned(64)))
#define SLOW_PATH static __attribute__((noinline))

// The body of a slow path: `allocate` is an expression that gives a block of `size` bytes or NULL.
// The sampler comes first, since it starts the client, which must not happen inside an allocator.
#define RETURN_RECORDED(size, allocate)                                   \
	do {                                                              \
		uint64_t interval = sampler_pick(size);                   \
		return malloc_record(allocate, size, interval, CALLER()); \
	} while (0)

SLOW_PATH void *record_sized(size_t size, void *(*const *next)(size_t))
{
	RETURN_RECORDED(size, (*next)(size));
}

SLOW_PATH void *record_aligned(size_t alignment, size_t size, void *(*const *next)(size_t, size_t))
{
	RETURN_RECORDED(size, (*next)(alignment, size));
}

HOT_HOOK void *malloc(size_t size)
{
	if (sampler_skips(size))
		return next_allocator.malloc(size);
	return record_sized(size, &next_allocator.malloc);
}

SLOW_PATH void record_free(void *block)
{
	malloc_forget_recorded(block);
	next_allocator.free(block);
}

HOT_HOOK void free(void *block)
{
	if (UNLIKELY(bitmap_has((uint64_t)block)))
		record_free(block);
	else
		next_allocator.free(block);
}

SLOW_PATH void *record_calloc(size_t count, size_t size)
{
	RETURN_RECORDED(count * size, next_allocator.calloc(count, size));
}

// If the product overflows, the call fails and nothing is recorded.
HOT_HOOK void *calloc(size_t count, size_t size)
{
	if (sampler_skips(count * size))
		return next_allocator.calloc(count, size);
	return record_calloc(count, size);
}

// The old block is gone before realloc returns, and another thread may have its address by then.
SLOW_PATH void *record_realloc(void *block, size_t size)
{
	bool was_recorded = malloc_resize_begin(block);
	// A test that has failed once fails again, so the caller may have made it already.
	uint64_t interval = sampler_skips(size) ? 0 : sampler_pick(size);
	void *result = malloc_record(next_allocator.realloc(block, size), size, interval, CALLER());
	if (was_recorded && !result && size)
		malloc_resize_undo(block);
	return result;
}

HOT_HOOK void *realloc(void *block, size_t size)
{
	if (LIKELY(!bitmap_has((uint64_t)block)) && sampler_skips(size))
		return next_allocator.realloc(block, size);
	return record_realloc(block, size);
}

// As glibc's does, this goes to whichever realloc the program uses.
EXPORT void *reallocarray(void *block, size_t count, size_t size)
{
	size_t bytes;
	if (__builtin_mul_overflow(count, size, &bytes)) {
		errno = ENOMEM;
		return NULL;
	}
	return programs_realloc(block, bytes);
}

SLOW_PATH int record_posix_memalign(void **block_ret, size_t alignment, size_t size)
{
	uint64_t interval = sampler_pick(size);
	int failure = next_allocator.posix_memalign(block_ret, alignment, size);
	malloc_record(failure ? NULL : *block_ret, size, interval, CALLER());
	return failure;
}

EXPORT int posix_memalign(void **block_ret, size_t alignment, size_t size)
{
	if (sampler_skips(size))
		return next_allocator.posix_memalign(block_ret, alignment, size);
	return record_posix_memalign(block_ret, alignment, size);
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
	if (sampler_skips(size))
		return next_allocator.aligned_alloc(alignment, size);
	return record_aligned(alignment, size, &next_allocator.aligned_alloc);
}

EXPORT void *memalign(size_t alignment, size_t size)
{
	if (sampler_skips(size))
		return next_allocator.memalign(alignment, size);
	return record_aligned(alignment, size, &next_allocator.memalign);
}

EXPORT void *valloc(size_t size)
{
	if (sampler_skips(size))
		return next_allocator.valloc(size);
	return record_sized(size, &next_allocator.valloc);
}

EXPORT void *pvalloc(size_t size)
{
	if (sampler_skips(size))
		return next_allocator.pvalloc(size);
	return record_sized(size, &next_allocator.pvalloc);
}

// Programs that wrap malloc call glibc's by these names. They are the hooks again unless another
// allocator stands in between, which is then the one that is profiled, and these are its insides.
#define LIBC_ALIAS(name, type, parameters, arguments)      \
	EXPORT type __libc_##name parameters;              \
	type __libc_##name parameters                      \
	{                                                  \
		__typeof__(name) *next = (name);           \
		if (!allocator_serves_libc_names())        \
			next = CLIENT_NEXT(__libc_##name); \
		return next arguments;                     \
	}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
LIBC_ALIAS(malloc, void *, (size_t size), (size))
LIBC_ALIAS(free, void, (void *block), (block))
LIBC_ALIAS(calloc, void *, (size_t count, size_t size), (count, size))
LIBC_ALIAS(realloc, void *, (void *block, size_t size), (block, size))
LIBC_ALIAS(memalign, void *, (size_t alignment, size_t size), (alignment, size))
LIBC_ALIAS(valloc, void *, (size_t size), (size))
LIBC_ALIAS(pvalloc, void *, (size_t size), (size))
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
