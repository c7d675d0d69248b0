// Enters a running process that has no client: borrows one of its threads with ptrace, has it load
// libcairn.so and call the client's attach entry, and gives the thread back as it was. The other
// threads keep running.
//
// Leaving needs nothing from here: the client goes back to pass-through when its recording ends.
// It stays loaded, and attaching again wakes it.
#pragma once

#include "base/error.h"

#include <sys/types.h>

struct attach_request {
	pid_t pid;
	const char *library; // The engine's own path to libcairn.so.
	// Called on another thread while the process waits. The client's
	// handshake is about to arrive on `engine_end`, a socket made inside the process, which so
	// needs no way to reach the engine's addresses. The identity to use is the one passed here.
	// The callee owns the descriptor, and must serve it without help from either thread.
	void (*adopt)(void *context, int engine_end, pid_t pid, uid_t uid, gid_t gid);
	void *context;
};

// Says, without touching the process, why it could not be attached to, and the remedy: no such
// process, Yama, another user, already traced, seccomp, a static binary, another libc. NULL if
// nothing is known to be in the way.
struct error *attach_check(pid_t pid);

// Checks as above, then attaches. Blocks: for some milliseconds as a rule, for up to two seconds
// if no thread is at a safe point. May be called on any thread. It waits only for the thread that
// it traces, so nobody else may call wait() for any child (-1) meanwhile.
struct error *attach_process(const struct attach_request *request);
