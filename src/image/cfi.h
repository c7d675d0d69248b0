// Call frame information: for each instruction of an image, where its caller's registers are.
//
// It is taken from .eh_frame, through its search table if there is one, and then from .debug_frame
// in the file or its debug file. Any thread may call anything here. Once a section is indexed,
// nothing locks or allocates, however damaged the file is.
#pragma once

#include "arch/regs.h"
#include "base/reader.h"
#include "image/image.h"

enum {
	CFI_MAX_REMEMBERED = 8, // Nesting of DW_CFA_remember_state. Compilers use 1.
	CFI_MAX_ENTRY_BYTES = 1 << 20,
	CFI_MAX_FUNCTIONS = 1 << 23, // In a section that has no search table.
};

// One frame description entry, with what it inherits from its common entry.
struct cfi_function {
	uint64_t start, end;
	bool is_signal_frame; // Its caller was interrupted, and made no call.
	uint8_t pointer_encoding;
	uint8_t return_register;
	uint64_t code_alignment;
	int64_t data_alignment;
	struct reader common_instructions, instructions;
};

// If no function covers the address, returns false with start and end set to the uncovered range.
bool cfi_find(struct image *image, uint64_t address, struct cfi_function *function);

// The CFA, or canonical frame address, is the caller's stack pointer.
enum cfi_how {
	CFI_UNCHANGED,
	CFI_UNDEFINED,
	CFI_AT_OFFSET,	   // Stored at CFA + offset.
	CFI_IS_OFFSET,	   // Equals CFA + offset.
	CFI_IS_REGISTER,   // Equals this frame's register `number`, plus offset.
	CFI_AT_EXPRESSION, // Stored where a DWARF expression says.
	CFI_IS_EXPRESSION,
};

struct cfi_location {
	uint8_t how; // enum cfi_how
	uint8_t number;
	uint32_t expression_size;
	union {
		int64_t offset;
		const uint8_t *expression;
	};
};

struct cfi_state {
	struct cfi_location cfa;
	struct cfi_location regs[REG_COUNT];
};

// Goes through a function's table, a row at a time. `state` holds from `start` up to `end`.
struct cfi_rows {
	uint64_t start, end;
	struct cfi_state state;

	const struct cfi_function *function;
	struct reader instructions;
	struct cfi_state initial, remembered[CFI_MAX_REMEMBERED];
	unsigned depth;
	int64_t cfa_offset; // Hand-written code relies on its surviving a CFA expression.
};

// Moves to the row that covers the address. Returns false if the entry is damaged. The function is
// borrowed.
bool cfi_rows_seek(struct cfi_rows *rows, const struct cfi_function *function, uint64_t address);

// Returns false after the last row, or if the rest is damaged.
bool cfi_rows_next(struct cfi_rows *rows);
