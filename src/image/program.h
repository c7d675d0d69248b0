// Tells whether a program's heap can be profiled, and if not, what to tell the user.
#pragma once

#include "base/error.h"

#include <sys/types.h>

enum program_kind {
	PROGRAM_ORDINARY, // Also whatever cannot be read or is not understood.
	// The client cannot be loaded, or must not be:
	PROGRAM_STATIC,
	PROGRAM_PRIVILEGED, // Setuid, setgid or file capabilities that take effect for this user.
	PROGRAM_32_BIT,
	PROGRAM_OTHER_LIBC, // musl, for one.
	PROGRAM_SANITIZED,
	PROGRAM_GO, // Without cgo.
	// The client works, but sees only a part of the heap:
	PROGRAM_OWN_ALLOCATOR, // An allocator is linked into the executable.
	PROGRAM_GO_WITH_CGO,
	PROGRAM_CPYTHON, // Unless PYTHONMALLOC=malloc is set.
};

struct program {
	enum program_kind kind;
	bool takes_client; // False: do not preload or attach.
	// NULL for an ordinary program. Otherwise a clause such as "./app is statically linked, so
	// its allocations cannot be intercepted", and a remedy, which may be NULL.
	char *reason;
	char *remedy;
};

// Examines what execve(path) would run, following #! lines, also through env. A path without a
// slash is looked up in $PATH.
void program_examine_file(const char *path, struct program *ret);

// Examines a running process: its executable, libraries and environment.
void program_examine_process(pid_t pid, struct program *ret);

// The reason and remedy as an error, to report or to warn with. NULL for an ordinary program.
struct error *program_error(const struct program *program);

void program_deinit(struct program *program);
