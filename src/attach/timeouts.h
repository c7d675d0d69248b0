// Keeps a stop from making a timer late.
//
// The kernel forgets how much is left of the timeout of epoll_wait(), where event loops wait for
// their next timer, and of a few more calls. The scheduler's statistics tell how long the thread
// has slept.
#pragma once

#include "attach/tracee.h"

struct sleep_so_far {
	uint64_t length_ns; // Never more than the truth; 0 if unknown or of no use.
	uint64_t switches;  // Tells this sleep from a later one.
};

// Just before the thread is stopped.
struct sleep_so_far timeout_measure_sleep(pid_t tid);

// Takes the sleep off the timeout of the call that the thread will make again. This changes a
// register, so the call must be libc's, whose wrappers have no further use for it.
void timeout_deduct_sleep(struct tracee *tracee, struct sleep_so_far sleep);
