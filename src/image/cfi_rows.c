// Runs the instructions of a frame description entry.
#include "image/cfi_entry.h"

#include <dwarf.h>

// Three instructions keep their operand in the low bits of their first byte.
enum {
	OPERAND_BITS = 0x3f
};

static int64_t scaled(const struct cfi_rows *rows, uint64_t factor)
{
	return (int64_t)(factor * (uint64_t)rows->function->data_alignment);
}

static struct cfi_location from_cfa(enum cfi_how how, int64_t offset)
{
	return (struct cfi_location){ .how = how, .offset = offset };
}

static struct cfi_location from_register(uint64_t number, int64_t offset)
{
	if (number >= REG_COUNT)
		return (struct cfi_location){ .how = CFI_UNDEFINED };
	return (struct cfi_location){ CFI_IS_REGISTER, (uint8_t)number, .offset = offset };
}

static struct cfi_location read_expression(struct reader *code, enum cfi_how how)
{
	struct reader expression = reader_slice(code, reader_varint(code));
	return (struct cfi_location){ .how = how,
				      .expression_size = (uint32_t)expression.left,
				      .expression = expression.at };
}

// Vector registers play no part in unwinding.
static void set_register(struct cfi_rows *rows, uint64_t number, struct cfi_location location)
{
	if (number < REG_COUNT)
		rows->state.regs[number] = location;
}

static void restore_register(struct cfi_rows *rows, uint64_t number)
{
	if (number < REG_COUNT)
		rows->state.regs[number] = rows->initial.regs[number];
}

// The operands that follow the register's number.
static struct cfi_location read_location(struct cfi_rows *rows, uint8_t opcode)
{
	struct reader *code = &rows->instructions;
	switch (opcode) {
	case DW_CFA_offset_extended:
		return from_cfa(CFI_AT_OFFSET, scaled(rows, reader_varint(code)));
	case DW_CFA_offset_extended_sf:
		return from_cfa(CFI_AT_OFFSET, scaled(rows, reader_leb128(code, true)));
	case DW_CFA_GNU_negative_offset_extended:
		return from_cfa(CFI_AT_OFFSET, scaled(rows, -reader_varint(code)));
	case DW_CFA_val_offset:
		return from_cfa(CFI_IS_OFFSET, scaled(rows, reader_varint(code)));
	case DW_CFA_val_offset_sf:
		return from_cfa(CFI_IS_OFFSET, scaled(rows, reader_leb128(code, true)));
	case DW_CFA_register:
		return from_register(reader_varint(code), 0);
	case DW_CFA_expression:
		return read_expression(code, CFI_AT_EXPRESSION);
	case DW_CFA_val_expression:
		return read_expression(code, CFI_IS_EXPRESSION);
	case DW_CFA_undefined:
		return (struct cfi_location){ .how = CFI_UNDEFINED };
	case DW_CFA_same_value:
		return (struct cfi_location){ .how = CFI_UNCHANGED };
	default:
		reader_fail(code);
		return (struct cfi_location){ .how = CFI_UNDEFINED };
	}
}

static int64_t read_cfa_offset(struct cfi_rows *rows, bool is_scaled)
{
	uint64_t operand = reader_leb128(&rows->instructions, is_scaled);
	return is_scaled ? scaled(rows, operand) : (int64_t)operand;
}

// The three functions below return false for an opcode that is not theirs.

static bool change_cfa(struct cfi_rows *rows, uint8_t opcode)
{
	struct reader *code = &rows->instructions;
	struct cfi_location *cfa = &rows->state.cfa;
	switch (opcode) {
	case DW_CFA_def_cfa:
	case DW_CFA_def_cfa_sf: {
		uint64_t number = reader_varint(code);
		*cfa = from_register(number, read_cfa_offset(rows, opcode == DW_CFA_def_cfa_sf));
		return true;
	}
	case DW_CFA_def_cfa_register:
		*cfa = from_register(reader_varint(code), rows->cfa_offset);
		return true;
	case DW_CFA_def_cfa_offset:
	case DW_CFA_def_cfa_offset_sf:
		rows->cfa_offset = read_cfa_offset(rows, opcode == DW_CFA_def_cfa_offset_sf);
		if (cfa->how == CFI_IS_REGISTER)
			cfa->offset = rows->cfa_offset;
		return true;
	case DW_CFA_def_cfa_expression:
		*cfa = read_expression(code, CFI_IS_EXPRESSION);
		return true;
	default:
		return false;
	}
}

static bool advance(struct cfi_rows *rows, uint8_t opcode)
{
	struct reader *code = &rows->instructions;
	uint64_t distance = 0;
	if ((opcode & ~OPERAND_BITS) == DW_CFA_advance_loc) {
		distance = opcode & OPERAND_BITS;
	} else if (opcode >= DW_CFA_advance_loc1 && opcode <= DW_CFA_advance_loc4) {
		distance = reader_uint(code, (size_t)1 << (opcode - DW_CFA_advance_loc1));
	} else if (opcode == DW_CFA_set_loc) {
		rows->end = cfi_read_pointer(code, rows->function->pointer_encoding, NULL);
		return true;
	} else {
		return false;
	}
	rows->end += distance * rows->function->code_alignment;
	return true;
}

static bool copy_state(struct cfi_rows *rows, uint8_t opcode)
{
	if (opcode == DW_CFA_remember_state && rows->depth < CFI_MAX_REMEMBERED)
		rows->remembered[rows->depth++] = rows->state;
	else if (opcode == DW_CFA_restore_state && rows->depth)
		rows->state = rows->remembered[--rows->depth];
	else if (opcode == DW_CFA_restore_extended)
		restore_register(rows, reader_varint(&rows->instructions));
	else if ((opcode & ~OPERAND_BITS) == DW_CFA_restore)
		restore_register(rows, opcode & OPERAND_BITS);
	else
		return false;
	return true;
}

static void execute(struct cfi_rows *rows)
{
	struct reader *code = &rows->instructions;
	uint8_t opcode = reader_u8(code);
	if (opcode == DW_CFA_nop || advance(rows, opcode) || change_cfa(rows, opcode) ||
	    copy_state(rows, opcode))
		return;
	if ((opcode & ~OPERAND_BITS) == DW_CFA_offset) {
		set_register(rows, opcode & OPERAND_BITS,
			     read_location(rows, DW_CFA_offset_extended));
	} else if (opcode == DW_CFA_GNU_args_size) {
		reader_varint(code);
	} else {
		uint64_t number = reader_varint(code);
		set_register(rows, number, read_location(rows, opcode));
	}
}

static void execute_and_track(struct cfi_rows *rows)
{
	execute(rows);
	if (rows->state.cfa.how == CFI_IS_REGISTER)
		rows->cfa_offset = rows->state.cfa.offset;
}

bool cfi_rows_next(struct cfi_rows *rows)
{
	uint64_t function_end = rows->function->end;
	if (rows->end >= function_end)
		return false;
	rows->start = rows->end;
	while (rows->instructions.left && rows->end == rows->start)
		execute_and_track(rows);
	if (rows->instructions.failed || rows->end < rows->start)
		return false;
	if (rows->end == rows->start || rows->end > function_end)
		rows->end = function_end;
	return true;
}

bool cfi_rows_seek(struct cfi_rows *rows, const struct cfi_function *function, uint64_t address)
{
	rows->function = function;
	rows->depth = 0;
	rows->cfa_offset = 0;
	rows->end = 0;
	rows->state = rows->initial = (struct cfi_state){ .cfa.how = CFI_UNDEFINED };
	rows->instructions = function->common_instructions;
	while (rows->instructions.left)
		execute_and_track(rows);
	if (rows->instructions.failed)
		return false;
	rows->initial = rows->state;
	rows->instructions = function->instructions;
	rows->end = function->start;
	while (cfi_rows_next(rows)) {
		if (address < rows->end)
			return true;
	}
	return false;
}
