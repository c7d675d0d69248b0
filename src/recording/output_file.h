// The file that `record` writes. It begins under a temporary name, so that a recording which fails
// to start leaves earlier ones as they were.
#pragma once

#include "base/error.h"

#include <sys/types.h>

struct output_file {
	const char *pattern;
	char *path;  // Once it is published.
	char *draft; // NULL once published, and for a pipe or a device.
	bool is_regular;
};

// A private file is for its owner alone: under sudo, the user who ran it. The descriptor is the
// caller's, and marks the file as in use while it is open.
struct error *output_file_open(struct output_file *file, const char *pattern, bool is_private,
			       int *fd);

// Gives the file its name, with %p and %t filled in. An earlier file of that name becomes NAME.old,
// unless another recording is still writing to it: then this one takes another name, and says so.
struct error *output_file_publish(struct output_file *file, pid_t pid);

// Removes the file if it was never published.
void output_file_deinit(struct output_file *file);
