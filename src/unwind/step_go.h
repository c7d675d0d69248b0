// What Go's call frame information leaves out. Private to src/unwind.
#pragma once

#include "unwind/step.h"

// Corrects the step that a row of `function` gave, if the image is a Go program.
struct step step_adjust_for_go(struct image *image, const struct cfi_function *function,
			       uint64_t pc, bool is_return_address, struct step step);
