// One thread of another process, borrowed with ptrace.
//
// Whatever it is made to do, it does on a signal frame that holds its own state. So if the tracer
// dies at any point, the thread finishes the call and returns to its work by itself.
//
// Functions that return int give 0 or an errno value: ESRCH if the thread has ended, ETIMEDOUT if
// it did not stop in time, EAGAIN if it is worth trying again, EFAULT if a call crashed.
#pragma once

#include "arch/thread_state.h"
#include "base/macros.h"

#include <sys/types.h>

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

struct tracee {
	pid_t tid;
	bool is_stopped_by_signal;   // The whole process is, and will be again on release.
	bool may_restart_with_state; // False if a seccomp filter might forbid restart_syscall().
	bool has_regs;
	struct thread_snapshot own;

	uint64_t trampoline;
	uint64_t vectors_address, frame_address;
	bool is_borrowed; // Its registers are not its own.
	bool is_lost;	  // It is in a call that has not returned, and will find its own way back.
	int signal_to_pass;
	int spare_signal; // With which the client pauses and resumes the watching, or 0.
	bool is_unwatched;
};

// Stops the thread. A wait is given up when a signal interrupts it after its deadline; the caller
// arranges for signals, and ends the tracing thread afterwards to let go of all that is left.
int tracee_seize(struct tracee *tracee, pid_t tid, bool may_restart_with_state);

// Gives the thread its own state back and detaches.
void tracee_release(struct tracee *tracee);

int tracee_read(const struct tracee *tracee, uint64_t address, void *bytes, size_t size);
int tracee_write(const struct tracee *tracee, uint64_t address, const void *bytes, size_t size);

// Runs one instruction of the thread's own, and updates own.regs.
int tracee_step(struct tracee *tracee);

// Prepares for calls: saves the rest of the thread's state, in a frame on its own stack too.
// `spare_signals` has a bit for each that the thread may send itself to no effect.
int tracee_prepare(struct tracee *tracee, uint64_t trampoline, uint64_t spare_signals);

struct remote_call {
	uint64_t function;
	uint64_t arguments[CALL_ARGUMENTS];
	uint64_t stack_top; // 0 for the thread's own stack, which may have little room.
	// Either may be NULL. The first may change the system call, and returns whether it did. The
	// second sees the call that was made, and returns 0 to go on.
	bool (*before_system_call)(void *context, struct system_call *call);
	int (*after_system_call)(void *context, const struct system_call *call);
	void *context;
};

// The function's result is lost: the trampoline overwrites it.
int tracee_call(struct tracee *tracee, const struct remote_call *call);

// Gets the result by running an instruction at a time. It is slow, and unlike all else here the
// thread would not survive the tracer's death in the middle of a step.
int tracee_call_for_result(struct tracee *tracee, const struct remote_call *call, uint64_t *result);
