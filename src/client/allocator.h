// Finds the allocator behind the hooks. See also next_allocator and CLIENT_NEXT().
#pragma once

#include "client/client.h"

// X(name, type, parameters, arguments)
#define EACH_ALLOCATOR_FUNCTION(X)                                                   \
	X(malloc, void *, (size_t size), (size))                                     \
	X(calloc, void *, (size_t count, size_t size), (count, size))                \
	X(realloc, void *, (void *block, size_t size), (block, size))                \
	X(posix_memalign, int, (void **block, size_t alignment, size_t size),        \
	  (block, alignment, size))                                                  \
	X(aligned_alloc, void *, (size_t alignment, size_t size), (alignment, size)) \
	X(memalign, void *, (size_t alignment, size_t size), (alignment, size))      \
	X(valloc, void *, (size_t size), (size))                                     \
	X(pvalloc, void *, (size_t size), (size))                                    \
	X(free, void, (void *block), (block))

// Fills next_allocator. Any thread may call it, at any time from the loader's first allocation on.
void allocator_resolve(void);

// Once, when next_allocator is final. Any allocator but glibc's may call back into the hooks, as
// when its calloc uses malloc, so calls to it are put under allocator_enter().
void allocator_guard_if_foreign(void);

// Once, at start-up: looks up all that CLIENT_NEXT() will be asked for.
void allocator_find_next_functions(void);

// Whether all of next_allocator is glibc's.
bool allocator_is_glibcs(void);

// Whether __libc_malloc is the same function as the next malloc.
bool allocator_serves_libc_names(void);

// Whether the program's calls to malloc come to the hooks.
bool allocator_is_interposed(void);

extern HIDDEN void *(*programs_realloc)(void *, size_t);
