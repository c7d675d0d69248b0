// One walk up a stack, and the ways of taking a step. Private to src/unwind.
#pragma once

#include "unwind/memory.h"
#include "unwind/space_private.h"
#include "unwind/step.h"

// What a step gives when it has reached the caller. All else ends the walk.
#define WALK_ON ((enum unwind_error)0)

struct walk {
	struct space *space;
	struct thread_memory memory;
	// The current frame. A step that fails leaves these as they were.
	struct regs regs;
	bool is_return_address;
	const struct mapping *mapping;
};

// Steps by call frame information, or by what the kernel saved for a signal handler.
enum unwind_error walk_by_offsets(struct walk *walk, const struct step *step);
enum unwind_error walk_by_row(struct walk *walk);
enum unwind_error walk_by_signal_frame(struct walk *walk);

// Steps out of code that has no call frame information: part of an image, or generated.
enum unwind_error walk_by_evidence(struct walk *walk, const struct step *step);
enum unwind_error walk_generated_code(struct walk *walk);

// Whether generated code is taken to keep a frame pointer at the current frame.
bool walk_generated_code_has_frame_record(struct walk *walk);

// Whether a call could have left this word on the stack. Generated code gets the benefit of the
// doubt.
bool walk_is_return_address(struct walk *walk, uint64_t word);
