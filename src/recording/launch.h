// Starts a program that waits, just before exec, until the engine is ready for it. The program gets
// the descriptors, signal state and limits that cairn was given.
//
// Call launch_child() or launch_beside() before any thread is started and before signals are
// touched. On return, in the engine: standard input and output and all inherited descriptors are
// let go of, and HUP, INT, QUIT, TERM, USR1, USR2 and CHLD are blocked, for the loop to take.
#pragma once

#include "base/error.h"

#include <sys/types.h>

enum {
	EXIT_CAIRN_FAILED = 125,
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127
};

struct launch_request {
	char *const *command;
	const char *library;		// To preload, or NULL. See client_library_for_preload().
	const char *const *environment; // NAME=VALUE strings to add, ending in NULL; or NULL.
	// For a wait that may be long. Unless it is 0, signals reach the waiting process, and the
	// program runs without a release after this long, or once the engine is gone.
	uint32_t patience_ms;
};

struct launch {
	pid_t pid; // The program's.
	int gate;
};

// Finds out early what exec would say. The status that goes with an error is in *status.
struct error *launch_check(const char *name, int *status);

// The program is the engine's child, and orphans among its descendants become so too.
struct error *launch_child(const struct launch_request *request, struct launch *launch);

// The program takes over this pid. The call returns in a new process in a session of its own,
// which the program will not meet in wait(). An error is returned in the old process.
struct error *launch_beside(const struct launch_request *request, struct launch *launch);

// Lets the program run, and waits for the exec. If that fails, the process prints why and ends with
// EXIT_CANNOT_RUN or EXIT_NOT_FOUND, and this returns false.
bool launch_release(struct launch *launch);

// Ends the waiting process with EXIT_CAIRN_FAILED, as the engine's death also does.
void launch_abort(struct launch *launch);

// For an engine that starts no program, or has: ignores SIGPIPE and SIGXFSZ, so that they become
// errors, and takes all the descriptors it may have.
void launch_prepare_engine(void);
