// Register numbers and stack layout of x86-64. Include "arch/regs.h" instead of this.
#pragma once

// Not REG_RAX and so on: <sys/ucontext.h> has those, with other numbers.
enum {
	X86_RAX,
	X86_RDX,
	X86_RCX,
	X86_RBX,
	X86_RSI,
	X86_RDI,
	X86_RBP,
	X86_RSP,
	X86_R8,
	X86_R9,
	X86_R10,
	X86_R11,
	X86_R12,
	X86_R13,
	X86_R14,
	X86_R15,
	X86_RIP,
	REG_COUNT,
	REG_PC = X86_RIP,
	REG_SP = X86_RSP,
	REG_FP = X86_RBP,
};

enum {
	// The registers whose values survive a call.
	REGS_AT_CALL = 1 << X86_RBX | 1 << X86_RBP | 1 << X86_RSP | 0xf << X86_R12 | 1 << X86_RIP,
	// Where a frame's return address is, from its canonical frame address (CFA).
	RETURN_ADDRESS_OFFSET = -8,
	// Bytes below the stack pointer that a function may use.
	RED_ZONE_BYTES = 128,
	// Where the interrupted registers are, from the stack pointer in a signal trampoline.
	SIGNAL_FRAME_FP = 120,
	SIGNAL_FRAME_SP = 160,
	SIGNAL_FRAME_PC = 168,
};
