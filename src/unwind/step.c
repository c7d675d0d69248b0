#include "unwind/step.h"

#include "base/alloc.h"
#include "unwind/step_go.h"

#include <dwarf.h>

enum {
	// The code at an entry point runs straight on for at most this long.
	ENTRY_CODE_BYTES = 96,
	// How far back a prologue is looked for, with a symbol to say where it is and without.
	MAX_FUNCTION_BYTES = 256 << 10,
	MAX_UNNAMED_FUNCTION_BYTES = 16 << 10,
	MAX_UNNAMED_LEAF_BYTES = 1 << 10,
};

// At most the bytes from start up to end.
static struct image_bytes code_between(struct image *image, uint64_t start, uint64_t end)
{
	struct image_bytes bytes = image_bytes_at(image, start);
	bytes.size = MIN(bytes.size, end - start);
	return bytes;
}

struct code_window code_window_at(struct image *image, uint64_t address)
{
	struct code_window code = { 0 };
	// Near the start of a segment there is less to look back at.
	for (uint64_t back = CODE_REACH + 1; back-- > 0;) {
		struct image_bytes bytes =
			code_between(image, address - back, address + CODE_REACH);
		if (bytes.data && bytes.size >= back) {
			memcpy((uint8_t *)&code + CODE_REACH - back, bytes.data, bytes.size);
			break;
		}
	}
	return code;
}

bool step_sets_frame_pointer(struct image *image, uint64_t start, uint64_t end)
{
	struct image_bytes bytes = code_between(image, start, end);
	return bytes.size && code_sets_frame_pointer(bytes.data, bytes.size);
}

bool step_is_frameless_from(struct image *image, uint64_t start, uint64_t pc)
{
	struct image_symbol symbol;
	if (image_symbol_at(image, pc, &symbol) ? symbol.address != start
						: pc - start > MAX_UNNAMED_LEAF_BYTES)
		return false;
	return !step_sets_frame_pointer(image, start, pc);
}

// Matches "DW_OP_breg(fp) N", followed by DW_OP_deref if asked.
static bool is_fp_expression(const struct cfi_location *location, bool with_deref, int64_t *offset)
{
	struct reader code = reader_over(location->expression, location->expression_size);
	if (reader_u8(&code) != DW_OP_breg0 + REG_FP)
		return false;
	*offset = reader_sleb128(&code);
	return (!with_deref || reader_u8(&code) == DW_OP_deref) && !code.failed && !code.left;
}

static bool is_realigned(const struct cfi_state *row, int64_t *offset)
{
	int64_t fp_offset = 0;
	return row->cfa.how == CFI_IS_EXPRESSION && row->regs[REG_FP].how == CFI_AT_EXPRESSION &&
	       is_fp_expression(&row->cfa, true, offset) && *offset == (int32_t)*offset &&
	       is_fp_expression(&row->regs[REG_FP], false, &fp_offset) && !fp_offset;
}

static bool pack_saved(const struct cfi_state *row, struct step *step)
{
	int16_t *saved = step->saved;
	for (unsigned number = 0; number < REG_COUNT; number++) {
		const struct cfi_location *location = &row->regs[number];
		bool has_place = STEP_SAVED_REGISTERS >> number & 1;
		if (number != REG_PC && location->how != CFI_UNCHANGED) {
			if (!has_place || location->how != CFI_AT_OFFSET || !location->offset ||
			    location->offset != (int16_t)location->offset)
				return false;
			*saved = (int16_t)location->offset;
		}
		saved += has_place;
	}
	return true;
}

struct step step_from_row(const struct cfi_function *function, const struct cfi_state *row)
{
	const struct cfi_location *pc = &row->regs[function->return_register];
	if (pc->how == CFI_UNDEFINED)
		return (struct step){ .kind = STEP_ROOT };
	if (function->is_signal_frame || function->return_register != REG_PC ||
	    pc->how != CFI_AT_OFFSET || pc->offset != RETURN_ADDRESS_OFFSET)
		return (struct step){ .kind = STEP_ROW };
	int64_t offset = 0;
	if (is_realigned(row, &offset))
		return (struct step){ .kind = STEP_REALIGNED, .cfa_offset = (int32_t)offset };
	if (row->cfa.how != CFI_IS_REGISTER || row->cfa.offset != (int32_t)row->cfa.offset)
		return (struct step){ .kind = STEP_ROW };
	struct step step = { .kind = STEP_OFFSETS,
			     .base = row->cfa.number,
			     .cfa_offset = (int32_t)row->cfa.offset };
	return pack_saved(row, &step) ? step : (struct step){ .kind = STEP_ROW };
}

bool step_has_frame_record(const struct step *step)
{
	if (step->keeps_frame_pointer)
		return true;
	if (step->kind == STEP_OFFSETS)
		return step->base == REG_FP && step->cfa_offset == 16 && step_saved_fp(step) == -16;
	return step->kind == STEP_REALIGNED || step->kind == STEP_FRAME_POINTER;
}

static struct step step_without_cfi(struct image *image, uint64_t pc, bool is_return_address,
				    const struct cfi_function *gap, const struct code_window *code)
{
	uint64_t address = pc - is_return_address, entry = image_header(image)->e_entry;
	if (entry && entry >= gap->start && address - entry < ENTRY_CODE_BYTES)
		return (struct step){ .kind = STEP_ROOT };
	if (!is_return_address && code_follows_clone(code))
		return (struct step){ .kind = STEP_AFTER_CLONE };
	unsigned size = is_return_address ? 0 : code_frame_size(code);
	if (size)
		return (struct step){ .kind = STEP_OFFSETS,
				      .base = REG_SP,
				      .cfa_offset = (int)size };
	uint64_t start = address - MIN(address - gap->start, MAX_UNNAMED_FUNCTION_BYTES);
	struct image_symbol symbol;
	if (image_symbol_at(image, address, &symbol))
		start = address - MIN(address - symbol.address, MAX_FUNCTION_BYTES);
	while (start < address && !image_bytes_at(image, start).data)
		start += MIN(4 * KIB - start % (4 * KIB), address - start);
	bool has_prologue = start < pc && step_sets_frame_pointer(image, start, pc);
	return (struct step){ .kind = has_prologue ? STEP_FRAME_POINTER : STEP_UNKNOWN };
}

static void *find_start_main(struct image *image)
{
	struct image_symbol symbol;
	bool found = image_symbol_named(image, "__libc_start_main", &symbol);
	return found ? xmemdup(&symbol, sizeof(symbol)) : NULL;
}

static bool calls_directly(struct image *image, const struct image_symbol *caller, uint64_t callee)
{
	for (uint64_t at = 0; at < MIN(caller->size, MAX_UNNAMED_LEAF_BYTES); at++) {
		struct code_window code = code_window_at(image, caller->address + at + 1);
		int64_t distance = 0;
		if (code_call_before(&code, &distance) == CODE_DIRECT_CALL &&
		    caller->address + at + 1 + (uint64_t)distance == callee)
			return true;
	}
	return false;
}

enum thread_start step_thread_start(struct image *image, uint64_t pc)
{
	struct code_window code = code_window_at(image, pc);
	struct cfi_function function;
	int64_t distance = 0;
	if (code_call_before(&code, &distance) != CODE_INDIRECT_CALL ||
	    !cfi_find(image, pc - 1, &function))
		return STARTS_NOTHING;
	const struct image_symbol *start_main =
		image_slot(image, IMAGE_SLOT_RULES, find_start_main, free);
	if (!start_main)
		return STARTS_NOTHING;
	if (calls_directly(image, start_main, function.start))
		return STARTS_MAIN_THREAD;
	struct image_bytes rest = code_between(image, pc, function.end);
	bool ends_thread = rest.size && code_ends_thread(rest.data, rest.size);
	return ends_thread ? STARTS_OTHER_THREAD : STARTS_NOTHING;
}

struct step step_compute(struct image *image, uint64_t pc, bool is_return_address)
{
	struct code_window code = code_window_at(image, pc);
	if (code_is_in_signal_return(&code))
		return (struct step){ .kind = STEP_SIGNAL, .is_planted = is_return_address };
	if (code_is_coroutine_root(&code))
		return (struct step){ .kind = STEP_ROOT, .is_planted = is_return_address };
	struct cfi_function function;
	if (!cfi_find(image, pc - is_return_address, &function))
		return step_without_cfi(image, pc, is_return_address, &function, &code);
	// The coroutine root goes on to call exit() or setcontext(), and its entry does not say
	// that it has no caller.
	code = code_window_at(image, function.start);
	if (code_is_coroutine_root(&code))
		return (struct step){ .kind = STEP_ROOT };
	struct cfi_rows rows;
	if (!cfi_rows_seek(&rows, &function, pc - is_return_address))
		return (struct step){ .kind = STEP_DAMAGED };
	return step_adjust_for_go(image, &function, pc, is_return_address,
				  step_from_row(&function, &rows.state));
}
