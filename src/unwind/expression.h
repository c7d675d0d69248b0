// DWARF expressions, as far as call frame information may use them. Private to src/unwind.
#pragma once

#include "image/cfi.h"
#include "unwind/memory.h"
#include "unwind/unwind.h"

enum {
	EXPRESSION_MAX_DEPTH = 64,
	EXPRESSION_MAX_OPERATIONS = 1000,
};

// `cfa` is NULL, or is pushed first. Returns UNWIND_COMPLETE on success.
enum unwind_error expression_evaluate(const struct cfi_location *location, const struct regs *regs,
				      struct thread_memory *memory, const uint64_t *cfa,
				      uint64_t *result);
