// The compact unwind rule: how to step from one frame to its caller knowing only the program
// counter, the stack pointer (sp) and the frame pointer (fp).
//
// The caller's sp is the canonical frame address (CFA), and its program counter is stored at
// CFA + RETURN_ADDRESS_OFFSET. A frame that does not fit is RULE_ENGINE.
#pragma once

#include "arch/regs.h"

enum rule_kind {
	RULE_UNKNOWN,	  // Not computed yet.
	RULE_SP,	  // CFA = sp + cfa_offset.
	RULE_FP,	  // CFA = fp + cfa_offset.
	RULE_FP_INDIRECT, // CFA = *(fp + cfa_offset), caller's fp = *fp: gcc's realigned frames.
	RULE_SIGNAL,	  // The signal trampoline: registers are at sp + SIGNAL_FRAME_*.
	RULE_END,	  // The first frame of a thread or coroutine: the stack is complete.
	RULE_NO_INFO,	  // No call frame information: use rule_guess().
	RULE_ENGINE,	  // Needs other registers or a DWARF expression.
	RULE_KINDS,
};

struct rule {
	int32_t cfa_offset;
	int16_t fp_offset; // The caller's fp is at CFA + this; 0 if the frame leaves fp alone.
	uint8_t kind;	   // enum rule_kind
	uint8_t unused;
};
_Static_assert(sizeof(struct rule) == 8, "a rule is one word");

enum {
	RULE_GUESS_BYTES = 8
};

// The rule for a frame with no call frame information, such as JIT code. `code` is what stands at
// its return address, or zeros if that cannot be read. Gives RULE_SP if the code is a plain
// epilogue (CPython's perf trampolines), else the RULE_FP of a frame-pointer chain. The walker and
// the engine's unwinder both use this, so that they agree.
struct rule rule_guess(const uint8_t code[RULE_GUESS_BYTES]);
