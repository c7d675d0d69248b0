// Steps for which there is no description. Each rests on evidence from the code and the stack; with
// none the walk ends, since a frame pointer left by some older frame would skip callers unnoticed.
#include "arch/rule.h"
#include "unwind/walk.h"

#include <unistd.h>

enum {
	WORD = sizeof(uint64_t),
	MAX_FRAME_BYTES = 16 << 20,
	MAX_SEARCHED_FRAME_BYTES = 4096,
	REG_RESULT = 0, // Of a system call.
};

static enum code_call call_before(const struct mapping *mapping, uint64_t address, uint64_t *target)
{
	struct code_window code = code_window_at(mapping->image, address - mapping->bias);
	int64_t distance = 0;
	enum code_call call = code_call_before(&code, &distance);
	*target = address + (uint64_t)distance;
	return call;
}

bool walk_is_return_address(struct walk *walk, uint64_t word)
{
	const struct mapping *mapping = space_find_known(walk->space, word - 1);
	if (!mapping || !mapping->image)
		return mapping != NULL;
	struct code_window code = code_window_at(mapping->image, word - mapping->bias);
	int64_t distance = 0;
	return code_call_before(&code, &distance) != CODE_NO_CALL ||
	       code_is_in_signal_return(&code) || code_is_coroutine_root(&code);
}

static enum unwind_error step_by_size(struct walk *walk, int32_t frame_size)
{
	struct step step = { .kind = STEP_OFFSETS, .base = REG_SP, .cfa_offset = frame_size };
	return walk_by_offsets(walk, &step);
}

static enum unwind_error step_by_frame_pointer(struct walk *walk)
{
	struct regs *regs = &walk->regs;
	uint64_t fp = regs->value[REG_FP], record[2];
	if (!regs_has(regs, REG_FP) || fp % WORD || fp - regs->value[REG_SP] > MAX_FRAME_BYTES)
		return UNWIND_NO_INFO;
	if (!memory_read(&walk->memory, fp, record, sizeof(record)))
		return UNWIND_MEMORY_INVALID;
	// A runtime that makes its own stacks ends the chain with a return address of its choosing.
	if (!space_find(walk->space, record[1] - 1) ||
	    (record[0] && !walk_is_return_address(walk, record[1])))
		return UNWIND_NO_INFO;
	// Where the other registers were saved is unknown.
	regs->known = 0;
	regs_set(regs, REG_FP, record[0]);
	regs_set(regs, REG_PC, record[1]);
	regs_set(regs, REG_SP, fp + sizeof(record));
	walk->is_return_address = true;
	return WALK_ON;
}

// Whether the top of the stack is the return address of the interrupted function.
static bool has_pushed_nothing(struct walk *walk, const struct step *step)
{
	uint64_t top = 0, target = 0, bias = walk->mapping->bias;
	if (!memory_read_word(&walk->memory, walk->regs.value[REG_SP], &top))
		return false;
	const struct mapping *caller = space_find_known(walk->space, top - 1);
	if (!caller || !caller->image)
		return caller && step->kind == STEP_UNKNOWN;
	return call_before(caller, top, &target) == CODE_DIRECT_CALL &&
	       step_is_frameless_from(walk->mapping->image, target - bias,
				      walk->regs.value[REG_PC] - bias);
}

// If no return address lies between the two pointers, following the frame pointer skips no caller.
static bool frame_pointer_is_next(struct walk *walk)
{
	uint64_t sp = walk->regs.value[REG_SP], fp = walk->regs.value[REG_FP], word = 0;
	if (fp - sp > MAX_SEARCHED_FRAME_BYTES)
		return false;
	for (uint64_t offset = 0; offset < fp - sp; offset += WORD) {
		if (!memory_read_word(&walk->memory, sp + offset, &word) ||
		    walk_is_return_address(walk, word))
			return false;
	}
	return true;
}

static bool is_end_of_chain(struct walk *walk)
{
	return walk->is_return_address && regs_has(&walk->regs, REG_FP) &&
	       !walk->regs.value[REG_FP] && !walk_is_return_address(walk, walk->regs.value[REG_PC]);
}

enum unwind_error walk_by_evidence(struct walk *walk, const struct step *step)
{
	if (step->kind == STEP_AFTER_CLONE) {
		if (!regs_has(&walk->regs, REG_RESULT))
			return UNWIND_NO_INFO;
		return walk->regs.value[REG_RESULT] ? step_by_size(walk, WORD) : UNWIND_COMPLETE;
	}
	if (is_end_of_chain(walk))
		return UNWIND_COMPLETE;
	if (!walk->is_return_address && has_pushed_nothing(walk, step))
		return step_by_size(walk, WORD);
	if (step->kind == STEP_FRAME_POINTER || frame_pointer_is_next(walk))
		return step_by_frame_pointer(walk);
	return UNWIND_NO_INFO;
}

// The distance from the stack pointer to the CFA, or 0 for code that keeps a frame pointer.
static int32_t generated_frame_size(struct walk *walk)
{
	uint64_t pc = walk->regs.value[REG_PC];
	uint8_t code[RULE_GUESS_BYTES] = { 0 };
	if (walk->is_return_address && walk->memory.mem_fd >= 0 &&
	    pread(walk->memory.mem_fd, code, sizeof(code), (off_t)pc) > 0) {
		struct rule rule = rule_guess(code);
		return rule.kind == RULE_SP ? rule.cfa_offset : 0;
	}
	// A sample comes without code, but CPython's trampolines are all alike.
	struct jit_symbol symbol;
	if (!space_find_jit_symbol(walk->space, pc, &symbol) ||
	    strncmp(symbol.name, "py::", 4) != 0)
		return 0;
	return (int32_t)code_python_frame_size(pc - symbol.start, symbol.size);
}

bool walk_generated_code_has_frame_record(struct walk *walk)
{
	return !generated_frame_size(walk);
}

enum unwind_error walk_generated_code(struct walk *walk)
{
	int32_t size = generated_frame_size(walk);
	if (size)
		return step_by_size(walk, size);
	// A file that could not be opened may well have been built without frame pointers.
	bool is_file = walk->mapping->kind != MAPPING_ANONYMOUS;
	struct jit_symbol symbol;
	if (is_file && !space_find_jit_symbol(walk->space, walk->regs.value[REG_PC], &symbol) &&
	    !frame_pointer_is_next(walk))
		return UNWIND_INVALID_ELF;
	return step_by_frame_pointer(walk);
}
