// Where a process's files are, and with what rights they may be opened. Private to src/unwind.
#pragma once

#include "image/image.h"
#include "unwind/space.h"

struct origin {
	pid_t pid;
	pid_t own_pid;		    // In its own pid namespace; 0 until it is needed.
	bool rights_are_given;	    // Or else they are read from /proc again after an exec.
	struct image_viewer viewer; // Owns root_fd, which is -1 if the root is the engine's.
	int maps_fd, mem_fd;
};

void origin_init(struct origin *origin, struct space_owner owner);
void origin_init_child(struct origin *origin, const struct origin *parent, pid_t child);
void origin_deinit(struct origin *origin);

// Closes the descriptors and looks at the process again. If it has gone, what was known stays.
void origin_exec(struct origin *origin);

pid_t origin_own_pid(struct origin *origin);

// Opens a regular file as the process sees it now or, if it has gone, saw it. -1 on failure.
int origin_open(struct origin *origin, const char *path);
