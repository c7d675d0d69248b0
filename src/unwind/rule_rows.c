#include "unwind/rule_rows.h"

#include "unwind/step.h"

static const struct rule ask_engine = { .kind = RULE_ENGINE };

static struct rule rule_from_step(struct step step)
{
	switch (step.kind) {
	case STEP_OFFSETS:
		if (step.base != REG_FP && (step.base != REG_SP || step.cfa_offset <= 0))
			return ask_engine;
		return (struct rule){ .kind = step.base == REG_SP ? RULE_SP : RULE_FP,
				      .cfa_offset = step.cfa_offset,
				      .fp_offset = step_saved_fp(&step) };
	case STEP_REALIGNED:
		return (struct rule){ .kind = RULE_FP_INDIRECT, .cfa_offset = step.cfa_offset };
	case STEP_SIGNAL:
		return (struct rule){ .kind = RULE_SIGNAL };
	case STEP_ROOT:
		return (struct rule){ .kind = RULE_END };
	case STEP_FRAME_POINTER:
		return (struct rule){ .kind = RULE_NO_INFO };
	default:
		return ask_engine;
	}
}

// The rule holds from the address on, whatever earlier calls said.
static void add(rule_rows *rows, uint64_t address, struct rule rule)
{
	while (rows->count && VEC_LAST(rows).address >= address)
		rows->count--;
	if (!rows->count || memcmp(&VEC_LAST(rows).rule, &rule, sizeof(rule)) != 0)
		VEC_PUSH(rows, (struct rule_row){ address, rule });
}

// A return address that points at a function's first instruction is looked up just before it.
static void add_function(rule_rows *rows, struct image *image, const struct cfi_function *function,
			 uint64_t start, uint64_t end)
{
	struct code_window code =
		code_window_at(image, function->start + function->is_signal_frame);
	if (code_is_coroutine_root(&code)) {
		add(rows, function->start - 1, (struct rule){ .kind = RULE_END });
		return;
	}
	if (function->is_signal_frame && code_is_in_signal_return(&code)) {
		add(rows, function->start, (struct rule){ .kind = RULE_SIGNAL });
		return;
	}
	struct cfi_rows table;
	for (bool found = cfi_rows_seek(&table, function, start); found && start < end;
	     found = cfi_rows_next(&table)) {
		add(rows, start, rule_from_step(step_from_row(function, &table.state)));
		start = table.end;
	}
	if (start < end)
		add(rows, start, ask_engine);
}

// Without call frame information, only return addresses get rules.
static void add_gap(rule_rows *rows, struct image *image, uint64_t start, uint64_t end)
{
	add(rows, start, ask_engine);
	for (uint64_t address = start; address < end; address++) {
		if (!image_bytes_at(image, address).data)
			continue;
		struct code_window code = code_window_at(image, address + 1);
		int64_t distance = 0;
		if (code_call_before(&code, &distance) == CODE_NO_CALL &&
		    !code_is_in_signal_return(&code))
			continue;
		add(rows, address, rule_from_step(step_compute(image, address + 1, true)));
		add(rows, address + 1, ask_engine);
	}
}

void rule_rows_compute(rule_rows *rows, struct image *image, uint64_t chunk)
{
	// One byte more, for a function that starts the next chunk.
	uint64_t chunk_end = chunk + RULE_CHUNK_BYTES + 1;
	for (uint64_t address = chunk; address < chunk_end;) {
		struct cfi_function function;
		bool is_covered = cfi_find(image, address, &function);
		uint64_t end = MIN(function.end, chunk_end);
		if (is_covered)
			add_function(rows, image, &function, address, end);
		else
			add_gap(rows, image, address, end);
		address = MAX(end, address + 1);
	}
}
