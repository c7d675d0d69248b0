// The layout of .eh_frame and .debug_frame. Private to the cfi files.
#pragma once

#include "image/cfi.h"

struct cfi_section {
	struct image_bytes bytes;
	bool is_debug_frame;
};

enum cfi_entry_kind {
	CFI_ENTRY_FUNCTION,
	CFI_ENTRY_OTHER, // A common entry, or one that cannot be used.
	CFI_ENTRY_END,
};

// Parses the entry at *offset and moves *offset past it.
enum cfi_entry_kind cfi_read_entry(const struct cfi_section *section, uint64_t *offset,
				   struct cfi_function *function);

// Reads a DW_EH_PE value from a reader that lies within `bytes`. With `bytes` NULL, values that are
// relative to their own position fail.
uint64_t cfi_read_pointer(struct reader *reader, uint8_t encoding, const struct image_bytes *bytes);
