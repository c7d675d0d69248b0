// How to get from one place in an image to its caller, in a form small enough to cache. Private
// to src/unwind.
#pragma once

#include "arch/code.h"
#include "image/cfi.h"

enum step_kind {
	STEP_OFFSETS,	// CFA = base + cfa_offset; the return address and `saved` are below it.
	STEP_ROW,	// Anything else that call frame information says: run its row.
	STEP_REALIGNED, // A row of gcc's for a realigned stack: CFA = *(fp + cfa_offset).
	STEP_SIGNAL,
	STEP_ROOT,
	STEP_DAMAGED,
	// There is no call frame information, and the code:
	STEP_FRAME_POINTER, // sets up a frame pointer;
	STEP_UNKNOWN,	    // is not seen to;
	STEP_AFTER_CLONE,   // is run by both the parent and the new thread.
};

enum {
	STEP_SAVED_COUNT = __builtin_popcount(REGS_AT_CALL) - 2
};

// glibc's two functions that call a thread's first function. Their callers never differ.
enum thread_start {
	STARTS_UNKNOWN,
	STARTS_NOTHING,
	STARTS_MAIN_THREAD,
	STARTS_OTHER_THREAD,
};

struct step {
	uint8_t kind; // enum step_kind
	uint8_t base;
	uint8_t starts; // enum thread_start; the cache fills it in when it is first asked.
	// A return address that no call left: it names the code that it points at.
	bool is_planted : 1;
	bool keeps_frame_pointer : 1; // Although the CFA is found without it.
	int32_t cfa_offset;
	// From the CFA, or 0 if unchanged, for each of STEP_SAVED_REGISTERS in ascending order.
	int16_t saved[STEP_SAVED_COUNT];
};

#define STEP_SAVED_REGISTERS (REGS_AT_CALL & ~(1U << REG_SP | 1U << REG_PC))
#define STEP_SAVED_FP __builtin_popcount(STEP_SAVED_REGISTERS &((1U << REG_FP) - 1))

// `pc` is an ELF virtual address.
struct step step_compute(struct image *image, uint64_t pc, bool is_return_address);

// For a return address.
enum thread_start step_thread_start(struct image *image, uint64_t pc);

// What one row says, whatever the code is.
struct step step_from_row(const struct cfi_function *function, const struct cfi_state *row);

// Where the caller's frame pointer is saved, from the CFA; 0 if it is unchanged.
static inline int16_t step_saved_fp(const struct step *step)
{
	return step->saved[STEP_SAVED_FP];
}

// Whether the frame pointer points at the caller's frame pointer and the return address.
bool step_has_frame_record(const struct step *step);

struct code_window code_window_at(struct image *image, uint64_t address);

// Whether the code from `start` up to `end` sets up a frame pointer.
bool step_sets_frame_pointer(struct image *image, uint64_t start, uint64_t end);

// Whether a thread interrupted at `pc` can only be in the function that starts at `start`, and
// that function has not set up a frame pointer.
bool step_is_frameless_from(struct image *image, uint64_t start, uint64_t pc);
