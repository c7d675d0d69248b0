// What it does to a system call when its thread is stopped in the middle of it.
#pragma once

#include "arch/thread_state.h"

// In order of preference for a thread to borrow.
enum interruption {
	INTERRUPTION_UNSEEN,	    // The call goes on where it was.
	INTERRUPTION_RESTARTS_WAIT, // It is made again, so its timeout starts again.
	INTERRUPTION_HARMFUL,	    // It might return with a part of its work done, or is unknown.
};

enum interruption blocking_call_interruption(const struct system_call *call);

// Whether the call has done nothing if it fails with EINTR.
bool blocking_call_may_repeat(const struct system_call *call);
