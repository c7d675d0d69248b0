// Finds the allocator behind the hooks. See also next_allocator and client_next().
#pragma once

#include "client/client.h"

// Fills next_allocator. Any thread may call it, at any time from the loader's first allocation on.
void allocator_resolve(void);

// Once, when next_allocator is final. Any allocator but glibc's may call back into the hooks, as
// when its calloc uses malloc, so calls to it are put under allocator_enter().
void allocator_guard_if_foreign(void);

// Whether __libc_malloc is the same function as the next malloc.
bool allocator_serves_libc_names(void);

// Whether the program's calls to malloc come to the hooks.
bool allocator_is_interposed(void);

extern HIDDEN void *(*programs_realloc)(void *, size_t);
