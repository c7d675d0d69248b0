// Recognises the few instruction sequences that the unwinder must know where call frame
// information is missing or wrong.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	CODE_REACH = 16
};

// The bytes on both sides of a place in code, with zeros for those that do not exist.
struct code_window {
	uint8_t before[CODE_REACH], after[CODE_REACH];
};

enum code_call {
	CODE_NO_CALL,
	CODE_DIRECT_CALL,
	CODE_INDIRECT_CALL,
};

// Whether a call ends here. For a direct one, *distance is from here to its target.
enum code_call code_call_before(const struct code_window *code, int64_t *distance);

// Whether these bytes hold an instruction that points the frame pointer at a frame.
bool code_sets_frame_pointer(const uint8_t *bytes, size_t size);

// Whether these bytes hold the system call that ends one thread.
bool code_ends_thread(const uint8_t *bytes, size_t size);

// The start of the function that glibc's makecontext() plants as a return address.
bool code_is_coroutine_root(const struct code_window *code);

// Any place in the trampoline that a signal handler returns to.
bool code_is_in_signal_return(const struct code_window *code);

// The instructions after clone's system call, which parent and child both run. In the child the
// result register is zero and there is no caller.
bool code_follows_clone(const struct code_window *code);

// For a thread interrupted here: the distance from the stack pointer to the canonical frame
// address if the instruction shows it, as in prologues, epilogues and PLT stubs; otherwise 0. The
// frame pointer is then still the caller's.
unsigned code_frame_size(const struct code_window *code);

// The same for an offset in one of CPython's perf trampolines, given the trampoline's size.
unsigned code_python_frame_size(uint64_t offset, uint64_t size);
