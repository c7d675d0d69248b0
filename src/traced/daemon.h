// `cairn daemon`: the two producers that stand in for heapprofd and traced_perf, for the whole
// machine or for one program.
#pragma once

#include "heap/service.h"

struct daemon_options {
	char *const *command; // NULL for the central daemon.
	uint32_t wait_ms;     // How long the command waits to be claimed.
	struct heap_user_limits user_limits;
	bool attach;
	bool quiet;
};

// Serves until a signal or, for a command, until there is nothing more to record. With a command,
// the calling process becomes that program and the call returns in another, unless it fails early.
struct error *daemon_run(const struct daemon_options *options);
