// Steps for which there is a description.
#include "unwind/expression.h"
#include "unwind/walk.h"

#include <dwarf.h>
#include <ucontext.h>

// Compilers leave a register described as saved after an epilogue has popped it. Its slot is then
// below the stack pointer, where a copy of the stack does not reach.
static void restore_register(struct walk *walk, struct regs *caller, unsigned number,
			     uint64_t address)
{
	uint64_t value = 0;
	if (memory_read_word(&walk->memory, address, &value))
		regs_set(caller, number, value);
	else if (number == REG_PC || walk->regs.value[REG_SP] - address > RED_ZONE_BYTES)
		caller->known &= ~(UINT64_C(1) << number);
}

enum unwind_error walk_by_offsets(struct walk *walk, const struct step *step)
{
	struct regs *regs = &walk->regs;
	if (!regs_has(regs, step->base))
		return UNWIND_MEMORY_INVALID;
	uint64_t cfa = regs->value[step->base] + (uint64_t)step->cfa_offset, pc = 0;
	if (step->base == REG_SP && step->cfa_offset <= 0)
		return UNWIND_REPEATED_FRAME;
	if (!memory_read_word(&walk->memory, cfa + (uint64_t)RETURN_ADDRESS_OFFSET, &pc))
		return UNWIND_MEMORY_INVALID;
	const int16_t *saved = step->saved;
	for (unsigned left = STEP_SAVED_REGISTERS; left; left &= left - 1, saved++) {
		if (*saved)
			restore_register(walk, regs, (unsigned)__builtin_ctz(left),
					 cfa + (uint64_t)*saved);
	}
	regs->value[REG_SP] = cfa;
	regs->value[REG_PC] = pc;
	walk->is_return_address = true;
	return WALK_ON;
}

// The value, or for CFI_AT_* the address, that a location describes.
static enum unwind_error evaluate(struct walk *walk, const struct cfi_location *location,
				  const uint64_t *cfa, uint64_t *result)
{
	switch (location->how) {
	case CFI_AT_OFFSET:
	case CFI_IS_OFFSET:
		*result = (cfa ? *cfa : 0) + (uint64_t)location->offset;
		return UNWIND_COMPLETE;
	case CFI_IS_REGISTER:
		*result = walk->regs.value[location->number] + (uint64_t)location->offset;
		return regs_has(&walk->regs, location->number) ? UNWIND_COMPLETE : UNWIND_NO_INFO;
	case CFI_AT_EXPRESSION:
	case CFI_IS_EXPRESSION:
		return expression_evaluate(location, &walk->regs, &walk->memory, cfa, result);
	default:
		return UNWIND_NO_INFO;
	}
}

// Where gcc realigns a stack, it describes slots by the frame pointer even after popping that. They
// then seem to lie outside the frame, and have all been popped too.
static bool was_popped(const struct walk *walk, const struct cfi_location *location, uint64_t slot,
		       uint64_t cfa)
{
	return location->how == CFI_AT_EXPRESSION && location->expression_size &&
	       location->expression[0] == DW_OP_breg0 + REG_FP && !walk->is_return_address &&
	       (slot < walk->regs.value[REG_SP] || slot >= cfa);
}

static void apply(struct walk *walk, const struct cfi_location *location, uint64_t cfa,
		  struct regs *caller, unsigned number)
{
	uint64_t result = 0;
	if (location->how == CFI_UNCHANGED)
		return;
	if (evaluate(walk, location, &cfa, &result) != UNWIND_COMPLETE)
		caller->known &= ~(UINT64_C(1) << number);
	else if (location->how != CFI_AT_OFFSET && location->how != CFI_AT_EXPRESSION)
		regs_set(caller, number, result);
	else if (!was_popped(walk, location, result, cfa))
		restore_register(walk, caller, number, result);
}

enum unwind_error walk_by_row(struct walk *walk)
{
	uint64_t address = walk->regs.value[REG_PC] - walk->is_return_address - walk->mapping->bias;
	struct cfi_function function;
	struct cfi_rows rows;
	if (!cfi_find(walk->mapping->image, address, &function) ||
	    !cfi_rows_seek(&rows, &function, address))
		return UNWIND_INVALID_ELF;
	uint64_t cfa = 0;
	enum unwind_error error = evaluate(walk, &rows.state.cfa, NULL, &cfa);
	if (error != UNWIND_COMPLETE)
		return error;
	struct regs caller = walk->regs;
	caller.value[REG_SP] = cfa;
	for (unsigned number = 0; number < REG_COUNT; number++)
		apply(walk, &rows.state.regs[number], cfa, &caller, number);
	if (!regs_has(&caller, function.return_register) || !regs_has(&caller, REG_SP))
		return UNWIND_MEMORY_INVALID;
	regs_set(&caller, REG_PC, caller.value[function.return_register]);
	if (caller.value[REG_PC] == walk->regs.value[REG_PC] &&
	    rows.state.regs[function.return_register].how == CFI_UNCHANGED)
		return UNWIND_REPEATED_FRAME;
	walk->regs = caller;
	walk->is_return_address = !function.is_signal_frame;
	return WALK_ON;
}

enum unwind_error walk_by_signal_frame(struct walk *walk)
{
	ucontext_t context;
	if (!memory_read(&walk->memory, walk->regs.value[REG_SP], &context,
			 SIGNAL_FRAME_PC + sizeof(uint64_t)))
		return UNWIND_MEMORY_INVALID;
	regs_from_ucontext(&walk->regs, &context);
	walk->is_return_address = false;
	return WALK_ON;
}
