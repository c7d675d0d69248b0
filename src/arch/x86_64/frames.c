#include <stddef.h>
#include <string.h>
#include <ucontext.h>

#include "arch/rule.h"

#define SAVED_AT(name) offsetof(ucontext_t, uc_mcontext.gregs[name])
_Static_assert(SAVED_AT(REG_RBP) == SIGNAL_FRAME_FP, "signal frame layout");
_Static_assert(SAVED_AT(REG_RSP) == SIGNAL_FRAME_SP, "signal frame layout");
_Static_assert(SAVED_AT(REG_RIP) == SIGNAL_FRAME_PC, "signal frame layout");

void regs_from_ucontext(struct regs *regs, const void *ucontext)
{
	static const uint8_t saved_as[REG_COUNT] = {
		REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
		REG_R9,	 REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
	};
	const greg_t *saved = ((const ucontext_t *)ucontext)->uc_mcontext.gregs;
	regs->known = 0;
	for (unsigned number = 0; number < REG_COUNT; number++)
		regs_set(regs, number, (uint64_t)saved[saved_as[number]]);
}

struct rule rule_guess(const uint8_t code[RULE_GUESS_BYTES])
{
	static const uint8_t add_to_rsp[] = { 0x48, 0x83, 0xc4 };
	enum {
		RET = 0xc3
	};
	if (!memcmp(code, add_to_rsp, sizeof(add_to_rsp)) && code[3] < 0x80 && code[3] % 8 == 0 &&
	    code[4] == RET)
		return (struct rule){ .kind = RULE_SP, .cfa_offset = code[3] + 8 };
	return (struct rule){ .kind = RULE_FP, .cfa_offset = 16, .fp_offset = -16 };
}
