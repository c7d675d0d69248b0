// The memfds that the engine shares with clients.
#pragma once

#include <stddef.h>

// Makes a file of `file_bytes`, maps `map_bytes` of it for writing, and then adds `seals` to those
// against shrinking and further sealing. Returns 0 or an errno value.
int shared_file_create(const char *name, size_t file_bytes, size_t map_bytes, int seals,
		       int *fd_ret, void **memory_ret);
