// Opens the maps and files of a process that was met in mid-run. That can hang, as on a dead
// network file system, so it is done on a thread that the worker waits for only so long.
#pragma once

#include "unwind/space.h"

struct cpu_opener;

struct cpu_opener *cpu_opener_start(pid_t pid);

// Returns whether it has finished.
bool cpu_opener_wait(struct cpu_opener *opener, uint64_t timeout_ns);

// Waits without a limit and frees the opener. Returns NULL if the maps could not be read.
struct space *cpu_opener_finish(struct cpu_opener *opener);

// An empty space, whose files are opened with the rights that the process has now.
struct space *cpu_space_create(pid_t pid);
