#include "unwind/expression.h"

#include <dwarf.h>

// Every fault ends up as a failed `code`, which stops the machine.
struct machine {
	struct reader whole, code;
	const struct regs *regs;
	struct thread_memory *memory;
	bool lacks_memory;
	size_t depth;
	uint64_t stack[EXPRESSION_MAX_DEPTH];
};

static void push(struct machine *machine, uint64_t value)
{
	if (machine->depth == EXPRESSION_MAX_DEPTH)
		reader_fail(&machine->code);
	else
		machine->stack[machine->depth++] = value;
}

static uint64_t peek(struct machine *machine, size_t below_top)
{
	if (below_top < machine->depth)
		return machine->stack[machine->depth - 1 - below_top];
	reader_fail(&machine->code);
	return 0;
}

static uint64_t pop(struct machine *machine)
{
	uint64_t value = peek(machine, 0);
	machine->depth -= machine->depth > 0;
	return value;
}

static void push_register(struct machine *machine, uint64_t number)
{
	uint64_t offset = reader_leb128(&machine->code, true);
	if (number < REG_COUNT && regs_has(machine->regs, (unsigned)number))
		push(machine, machine->regs->value[number] + offset);
	else
		reader_fail(&machine->code);
}

// DW_OP_const1u to DW_OP_const8s come in pairs of unsigned and signed, doubling in size.
static void push_constant(struct machine *machine, unsigned index)
{
	unsigned size = 1U << index / 2, unused_bits = (64 - 8 * size) % 64;
	uint64_t value = reader_uint(&machine->code, size);
	push(machine,
	     index % 2 ? (uint64_t)((int64_t)(value << unused_bits) >> unused_bits) : value);
}

static void dereference(struct machine *machine, size_t size)
{
	uint64_t address = pop(machine), value = 0;
	if (!size || size > sizeof(value) || machine->code.failed) {
		reader_fail(&machine->code);
	} else if (memory_read(machine->memory, address, &value, size)) {
		push(machine, value);
	} else {
		machine->lacks_memory = true;
		reader_fail(&machine->code);
	}
}

static void jump(struct machine *machine, bool is_taken)
{
	int16_t distance = (int16_t)reader_u16(&machine->code);
	if (!is_taken || machine->code.failed)
		return;
	uint64_t target = machine->whole.left - machine->code.left + (uint64_t)distance;
	machine->code = machine->whole;
	reader_take(&machine->code, target);
}

// Moves the top value under the next `count`.
static void sink(struct machine *machine, size_t count)
{
	peek(machine, count);
	if (machine->code.failed)
		return;
	uint64_t top = peek(machine, 0), *bottom = &machine->stack[machine->depth - 1 - count];
	memmove(bottom + 1, bottom, count * sizeof(*bottom));
	*bottom = top;
}

static bool calculate(uint8_t opcode, uint64_t a, uint64_t b, uint64_t *result)
{
	int64_t signed_a = (int64_t)a, signed_b = (int64_t)b;
	// clang-format off
	switch (opcode) {
	case DW_OP_and: *result = a & b; break;
	case DW_OP_or: *result = a | b; break;
	case DW_OP_xor: *result = a ^ b; break;
	case DW_OP_plus: *result = a + b; break;
	case DW_OP_minus: *result = a - b; break;
	case DW_OP_mul: *result = a * b; break;
	case DW_OP_shl: *result = b < 64 ? a << b : 0; break;
	case DW_OP_shr: *result = b < 64 ? a >> b : 0; break;
	case DW_OP_shra: *result = (uint64_t)(signed_a >> MIN(b, 63)); break;
	case DW_OP_eq: *result = a == b; break;
	case DW_OP_ne: *result = a != b; break;
	case DW_OP_lt: *result = signed_a < signed_b; break;
	case DW_OP_le: *result = signed_a <= signed_b; break;
	case DW_OP_gt: *result = signed_a > signed_b; break;
	case DW_OP_ge: *result = signed_a >= signed_b; break;
	// clang-format on
	case DW_OP_mod:
		*result = b ? a % b : 0;
		return b != 0;
	case DW_OP_div:
		*result = !b || signed_b == -1 ? -a : (uint64_t)(signed_a / signed_b);
		return b != 0;
	default:
		return false;
	}
	return true;
}

static void execute_binary(struct machine *machine, uint8_t opcode)
{
	uint64_t b = pop(machine), a = pop(machine), result = 0;
	if (calculate(opcode, a, b, &result))
		push(machine, result);
	else
		reader_fail(&machine->code);
}

static void execute(struct machine *machine)
{
	struct reader *code = &machine->code;
	uint8_t opcode = reader_u8(code);
	// clang-format off
	switch (opcode) {
	case DW_OP_lit0 ... DW_OP_lit31: push(machine, opcode - DW_OP_lit0); break;
	case DW_OP_const1u ... DW_OP_const8s: push_constant(machine, opcode - DW_OP_const1u); break;
	case DW_OP_constu: push(machine, reader_leb128(code, false)); break;
	case DW_OP_consts: push(machine, reader_leb128(code, true)); break;
	case DW_OP_breg0 ... DW_OP_breg31: push_register(machine, opcode - DW_OP_breg0); break;
	case DW_OP_bregx: push_register(machine, reader_varint(code)); break;
	case DW_OP_deref: dereference(machine, sizeof(uint64_t)); break;
	case DW_OP_deref_size: dereference(machine, reader_u8(code)); break;
	case DW_OP_dup: push(machine, peek(machine, 0)); break;
	case DW_OP_over: push(machine, peek(machine, 1)); break;
	case DW_OP_pick: push(machine, peek(machine, reader_u8(code))); break;
	case DW_OP_drop: pop(machine); break;
	case DW_OP_swap: sink(machine, 1); break;
	case DW_OP_rot: sink(machine, 2); break;
	case DW_OP_neg: push(machine, -pop(machine)); break;
	case DW_OP_not: push(machine, ~pop(machine)); break;
	case DW_OP_skip: jump(machine, true); break;
	case DW_OP_bra: jump(machine, pop(machine) != 0); break;
	case DW_OP_nop: break;
	// clang-format on
	case DW_OP_abs: {
		uint64_t value = pop(machine);
		push(machine, (int64_t)value < 0 ? -value : value);
		break;
	}
	case DW_OP_plus_uconst:
		push(machine, reader_varint(code));
		execute_binary(machine, DW_OP_plus);
		break;
	default:
		execute_binary(machine, opcode);
	}
}

enum unwind_error expression_evaluate(const struct cfi_location *location, const struct regs *regs,
				      struct thread_memory *memory, const uint64_t *cfa,
				      uint64_t *result)
{
	struct reader code = reader_over(location->expression, location->expression_size);
	struct machine machine = { .whole = code, .code = code, .regs = regs, .memory = memory };
	if (cfa)
		push(&machine, *cfa);
	for (int i = 0; machine.code.left && i < EXPRESSION_MAX_OPERATIONS; i++)
		execute(&machine);
	*result = pop(&machine);
	if (machine.lacks_memory)
		return UNWIND_MEMORY_INVALID;
	return machine.code.failed || machine.code.left ? UNWIND_UNSUPPORTED : UNWIND_COMPLETE;
}
