#include "arch/code.h"

#include <string.h>

#include "arch/x86_64/instructions.h"

#define STARTS(bytes, literal) (!memcmp(bytes, literal, sizeof(literal) - 1))
#define HOLDS(bytes, size, literal) (memmem(bytes, size, literal, sizeof(literal) - 1) != NULL)

enum {
	CALL_RELATIVE = 0xe8,
	JMP_RELATIVE = 0xe9,
	PUSH_IMMEDIATE = 0x68,
	RET = 0xc3,
	RET_AND_POP = 0xc2,
	BND_PREFIX = 0xf2,
};

static const uint8_t *at(const struct code_window *code, int distance)
{
	return (const uint8_t *)code + CODE_REACH + distance;
}

// The length of an "ff /2" instruction at `bytes`, or 0.
static int indirect_call_length(const uint8_t *bytes)
{
	unsigned mode = bytes[1] >> 6, operation = bytes[1] >> 3 & 7, base = bytes[1] & 7;
	if (bytes[0] != 0xff || operation != 2)
		return 0;
	if (mode == 3)
		return 2;
	bool has_index = base == 4;
	if (has_index)
		base = bytes[2] & 7;
	int displacement = mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0;
	return 2 + has_index + displacement;
}

enum code_call code_call_before(const struct code_window *code, int64_t *distance)
{
	if (*at(code, -5) == CALL_RELATIVE) {
		int32_t operand;
		memcpy(&operand, at(code, -4), sizeof(operand));
		*distance = operand;
		return CODE_DIRECT_CALL;
	}
	for (int length = 2; length <= 7; length++) {
		if (indirect_call_length(at(code, -length)) == length)
			return CODE_INDIRECT_CALL;
	}
	return CODE_NO_CALL;
}

bool code_sets_frame_pointer(const uint8_t *bytes, size_t size)
{
	// Go before 1.21 uses the three forms of "lea N(%rsp), %rbp".
	return HOLDS(bytes, size, MOV_RSP_TO_RBP) || HOLDS(bytes, size, MOV_RSP_TO_RBP_REVERSED) ||
	       HOLDS(bytes, size, "\x48\x8d\x6c\x24") || HOLDS(bytes, size, "\x48\x8d\xac\x24") ||
	       HOLDS(bytes, size, "\x48\x8d\x2c\x24");
}

bool code_ends_thread(const uint8_t *bytes, size_t size)
{
	// "mov $SYS_exit" into %eax, or into a register that a loop copies it from.
	for (uint8_t mov[] = { 0xb8, 60, 0, 0, 0 }; mov[0] <= 0xbf; mov[0]++) {
		const uint8_t *found = memmem(bytes, size, mov, sizeof(mov));
		size_t left = found ? size - (size_t)(found - bytes) : 0;
		if (found && HOLDS(found, left < 32 ? left : 32, SYSCALL))
			return true;
	}
	return false;
}

static const uint8_t *first_real_instruction(const struct code_window *code)
{
	const uint8_t *bytes = at(code, STARTS(code->after, ENDBR64) ? 4 : 0);
	return bytes + (*bytes == BND_PREFIX);
}

bool code_is_coroutine_root(const struct code_window *code)
{
	// mov %rbx, %rsp; mov (%rsp), %rdi
	return STARTS(first_real_instruction(code), "\x48\x89\xdc\x48\x8b\x3c\x24");
}

bool code_is_in_signal_return(const struct code_window *code)
{
	return STARTS(at(code, 0), SIGNAL_RETURN) || STARTS(at(code, -7), SIGNAL_RETURN) ||
	       STARTS(at(code, -9), SIGNAL_RETURN);
}

bool code_follows_clone(const struct code_window *code)
{
	// syscall; test %rax, %rax; jl error; jz child; ret
	static const int offsets[] = { 2, 5, 7 };
	for (size_t i = 0; i < sizeof(offsets) / sizeof(*offsets); i++) {
		const uint8_t *bytes = at(code, -offsets[i]);
		if (STARTS(bytes, SYSCALL "\x48\x85\xc0\x7c") && bytes[7] == 0x74 &&
		    bytes[9] == RET)
			return true;
	}
	return false;
}

static bool is_frame_pointer_move(const uint8_t *bytes)
{
	return STARTS(bytes, MOV_RSP_TO_RBP) || STARTS(bytes, MOV_RSP_TO_RBP_REVERSED);
}

// A lazy stub pushes its number and jumps to the table's head, which pushes one more word.
static unsigned plt_frame_size(const struct code_window *code, const uint8_t *next)
{
	if (STARTS(next, JMP_THROUGH_RIP))
		return STARTS(at(code, -6), PUSH_THROUGH_RIP) ? 24 : 8;
	if (STARTS(next, PUSH_THROUGH_RIP) && STARTS(next + 6, JMP_THROUGH_RIP))
		return 16;
	if (next[0] == PUSH_IMMEDIATE && next[5] == JMP_RELATIVE)
		return 8;
	return next[0] == JMP_RELATIVE && *at(code, -5) == PUSH_IMMEDIATE ? 16 : 0;
}

unsigned code_frame_size(const struct code_window *code)
{
	const uint8_t *next = first_real_instruction(code);
	if (next[0] == RET || next[0] == RET_AND_POP || STARTS(next, "\xf3\xc3"))
		return 8;
	if (STARTS(next, PUSH_RBP) && is_frame_pointer_move(next + 1))
		return 8;
	if (STARTS(at(code, -1), PUSH_RBP) && is_frame_pointer_move(next))
		return 16;
	return plt_frame_size(code, next);
}

unsigned code_python_frame_size(uint64_t offset, uint64_t size)
{
	// [endbr64;] sub $8, %rsp; call *%rcx; add $8, %rsp; ret
	if (size != 11 && size != 15)
		return 0;
	return offset >= size - 7 && offset < size - 1 ? 16 : 8;
}
