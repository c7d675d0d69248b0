// Files in which a user's recordings keep what is slow to work out, in a folder that other users
// may share. A cache is never needed, so failures are not told.
#pragma once

#include <sys/stat.h>
#include <sys/uio.h>

// Returns a descriptor, or -1 unless the file is one that only this user can have written.
int cache_file_open(const char *folder, const char *name, struct stat *status);

// Replaces the file in one step, creating the folder if need be.
void cache_file_store(const char *folder, const char *name, const struct iovec *parts,
		      size_t count);
