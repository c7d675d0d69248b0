#include "unwind/step_go.h"

#include <string.h>

enum {
	FRAME_RECORD_BYTES = 16
};

static void *find_go_mark(struct image *image)
{
	return image_section(image, ".go.buildinfo").data ? image : NULL;
}

static void keep_mark(void *mark)
{
	(void)mark;
}

// These call on another stack than they were called on, and their rows do not say so.
static bool switches_stacks(struct image *image, uint64_t address)
{
	static const char *const names[] = {
		"runtime.systemstack",
		"runtime.mcall",
		"runtime.morestack",
		"runtime.asmcgocall",
		"runtime.nanotime1",
		"runtime.walltime",
		"time.now",
	};
	struct image_symbol symbol;
	if (!image_symbol_at(image, address, &symbol))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		size_t length = strlen(names[i]);
		if (!strncmp(symbol.name, names[i], length) &&
		    (!symbol.name[length] || !strcmp(symbol.name + length, ".abi0")))
			return true;
	}
	return false;
}

struct step step_adjust_for_go(struct image *image, const struct cfi_function *function,
			       uint64_t pc, bool is_return_address, struct step step)
{
	// C code in the same file has rows that tell of saved registers.
	if (step.kind != STEP_OFFSETS || step.base != REG_SP || step_saved_fp(&step) ||
	    !image_slot(image, IMAGE_SLOT_GO, find_go_mark, keep_mark))
		return step;
	bool has_record = step.cfa_offset >= FRAME_RECORD_BYTES &&
			  step_sets_frame_pointer(image, function->start, pc);
	if (has_record) {
		step.saved[STEP_SAVED_FP] = -FRAME_RECORD_BYTES;
		step.keeps_frame_pointer = true;
	}
	if (!switches_stacks(image, function->start))
		return step;
	if (!is_return_address)
		return (struct step){ .kind = STEP_UNKNOWN };
	// Without a frame pointer nothing leads back, so this is the system stack's first frame.
	if (!has_record)
		return (struct step){ .kind = STEP_ROOT };
	step.base = REG_FP;
	step.cfa_offset = FRAME_RECORD_BYTES;
	return step;
}
