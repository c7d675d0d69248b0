// The client's mappings. They are large and mostly untouched, so they are kept out of the
// program's mlockall(). See also client_map().
#pragma once

#include <sys/mman.h>

#include "client/client.h"

enum {
	// MAP_STACK declines huge pages, which would make sparse tables resident.
	OWN_MAP_FLAGS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK
};

// Counts a range that client_map() did not make as the client's.
void own_memory_add(void *memory, size_t size);

// Puts fresh zero pages, or a shared file, over part of the client's memory in one step.
bool own_memory_zero(void *memory, size_t size);
bool own_memory_share(void *memory, size_t size, int protection, int fd);

// Returns false if it could not; the child then inherits the contents.
bool own_memory_wipe_on_fork(void *memory, size_t size);

// Sends a RECORD_OWN_MEMORY for each range.
void own_memory_announce(struct session *session);
