// The bytes of a file, safe to read whatever happens to the file. A small file is copied. A large
// one is mapped, and pages that truncation takes away turn into zeros instead of raising SIGBUS.
// Zeros follow the last byte, so a string that lacks its terminator still ends.
#pragma once

#include "base/error.h"

#include <sys/stat.h>

struct fault_guard;

struct contents {
	uint8_t *data;
	size_t size;
	// Only for a mapped file:
	struct fault_guard *guard;
	int fd;
	struct timespec modified;
};

// fd is borrowed, and status is what fstat() said of it.
struct error *contents_init_file(struct contents *contents, int fd, const struct stat *status);

// Zeros for the caller to fill. They take up memory only once written.
void contents_init_blank(struct contents *contents, size_t size);

// Accepts a zeroed struct.
void contents_deinit(struct contents *contents);

enum contents_state {
	CONTENTS_UNCHANGED,
	CONTENTS_TOUCHED, // Same size, another modification time.
	CONTENTS_DAMAGED,
};

enum contents_state contents_check(const struct contents *contents);

// Lets go of a mapped file's resident pages. They come back when they are next read.
void contents_trim(const struct contents *contents);
