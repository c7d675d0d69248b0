// A thread's registers, by DWARF number. Each processor's header defines REG_COUNT, REG_PC,
// REG_SP, REG_FP and REGS_AT_CALL; code outside src/arch should need no more than those.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#if defined(__x86_64__)
#include "arch/x86_64/regs.h"
#else
#error "cairn does not support this processor"
#endif

struct regs {
	uint64_t value[REG_COUNT];
	uint64_t known; // Bit N is set if value[N] holds something.
};

static inline bool regs_has(const struct regs *regs, unsigned number)
{
	return number < REG_COUNT && (regs->known >> number & 1);
}

static inline void regs_set(struct regs *regs, unsigned number, uint64_t value)
{
	regs->value[number] = value;
	regs->known |= UINT64_C(1) << number;
}

// Takes every register from the ucontext_t that a signal handler was given.
void regs_from_ucontext(struct regs *regs, const void *ucontext);
