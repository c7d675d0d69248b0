// The shared library that replaces glibc's allocator, such as jemalloc, tcmalloc or mimalloc.
#pragma once

#include "client/loaded_object.h"

// NULL if there is none. The first call takes the loader's lock; the client's start-up makes one.
const struct loaded_object *foreign_allocator(void);

// Its calls must not be sent to the allocation hooks: they are the insides of other calls.
static inline bool foreign_allocator_contains(uintptr_t address)
{
	const struct loaded_object *allocator = foreign_allocator();
	return allocator && loaded_object_contains(allocator, address);
}

// The ways into such an allocator that glibc does not have.
struct entry_point {
	const char *name;
	void (*hook)(void);
	void **original; // Where the hook finds the function to call.
};

// By index, from 0. The name is NULL past the last one.
struct entry_point foreign_entry_point(size_t index);
