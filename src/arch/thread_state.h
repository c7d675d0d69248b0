// The registers of a thread that ptrace has stopped: what they say of its system call, and how to
// make it call a function and come back.
#pragma once

#include "arch/regs.h"

#include <stddef.h>
#include <sys/user.h>

enum {
	CALL_ARGUMENTS = 6,
	MAX_VECTOR_STATE_BYTES = 16 << 10,
	// A return frame without the vector state: the return address, then a ucontext.
	RETURN_FRAME_BYTES = 312,
	RETURN_FRAME_ALIGNMENT = 64,
};

struct system_call {
	long number; // Negative if the thread was not stopped in a system call.
	uint64_t arguments[CALL_ARGUMENTS];
	long result;
};

// Results that the kernel never shows a program. They ask for the call to be made again:
enum {
	RESTART_IF_HANDLER_ASKS = -512,
	RESTART_ALWAYS = -513,
	RESTART_IF_NO_HANDLER = -514,
	RESTART_WITH_SAVED_STATE = -516, // Through restart_syscall(), if no handler runs.
};

static inline bool system_call_restarts(const struct system_call *call)
{
	return call->number >= 0 && call->result <= RESTART_IF_HANDLER_ASKS &&
	       call->result >= RESTART_WITH_SAVED_STATE;
}

// The register sets for PTRACE_GETREGSET that hold vector state, fullest first.
extern const int vector_register_sets[2];

struct thread_snapshot {
	struct user_regs_struct regs;
	uint64_t blocked_signals;
	int vector_set;
	size_t vector_size;
	uint8_t vectors[MAX_VECTOR_STATE_BYTES];
};

struct regs user_regs_for_unwinding(const struct user_regs_struct *regs);
uint64_t user_regs_thread_pointer(const struct user_regs_struct *regs);
struct system_call user_regs_system_call(const struct user_regs_struct *regs);
void user_regs_set_system_call(struct user_regs_struct *regs, const struct system_call *call);

// Makes the thread run `function` with the frame at `frame_address` as its stack.
void user_regs_set_call(struct user_regs_struct *regs, uint64_t function, uint64_t frame_address,
			const uint64_t arguments[CALL_ARGUMENTS]);
uint64_t user_regs_return_value(const struct user_regs_struct *regs);
void user_regs_set_pc(struct user_regs_struct *regs, uint64_t pc);

// The vector state as the kernel saves it for a signal handler. Returns the size.
size_t return_frame_vectors(uint8_t out[static MAX_VECTOR_STATE_BYTES + 4],
			    const struct thread_snapshot *thread);

// Builds what the kernel leaves on the stack for a signal handler. A function that is called on it
// returns to `trampoline`, whose rt_sigreturn() puts the thread back as it was, tracer or none.
// Both the vectors and the word after the return address lie at aligned addresses.
void return_frame_build(uint8_t out[static RETURN_FRAME_BYTES],
			const struct thread_snapshot *thread, uint64_t trampoline,
			uint64_t vectors_address);

// The offset of the rt_sigreturn() trampoline in this code, or -1.
ptrdiff_t code_find_signal_return(const uint8_t *bytes, size_t size);

// Given the start of __errno_location(): the distance from there to the word that holds errno's
// offset from the thread pointer, or 0.
int64_t code_errno_offset_place(const uint8_t *bytes, size_t size);

// Whether the instruction here is a system call.
bool code_is_system_call(const uint8_t bytes[static 2]);
