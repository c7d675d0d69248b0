// Decides whether a stopped thread may call dlopen(): it must hold no lock of the allocator or the
// loader, and be in the middle of none of their work. Its whole stack is the evidence.
#pragma once

#include "attach/target.h"
#include "attach/tracee.h"

enum hazard {
	HAZARD_NONE,
	HAZARD_ALLOCATOR,
	HAZARD_LOADER,
	HAZARD_LIBC,
	HAZARD_SIGNAL_HANDLER,
	HAZARD_NOT_WAITING,
	HAZARD_SYSTEM_CALL,
	HAZARD_NO_STACK,
};

// Completes "each time cairn looked, its threads were ...".
const char *hazard_text(enum hazard hazard);

// A stopped process will not move by itself, so its thread is first stepped out of libc or the
// allocator, if it can get there without a system call. None of the program's own code runs.
// For a running process that is a last resort, since the tracer's death in a step would kill it.
enum hazard safe_point_reach(struct target *target, struct tracee *tracee, bool is_last_resort);
