// The memory of the thread being unwound: a copy of its stack, or the process itself through its
// mem descriptor. Private to src/unwind.
#pragma once

#include "base/macros.h"

#include <string.h>

enum {
	// Most stacks fit in one read of this size.
	MEMORY_WINDOW_BYTES = 16 << 10
};

struct thread_memory {
	const uint8_t *bytes;
	uint64_t start, size;
	int mem_fd;	 // -1 if `bytes` is all there is.
	uint8_t *window; // Room for MEMORY_WINDOW_BYTES, if there is a descriptor.
};

bool memory_read_slow(struct thread_memory *memory, uint64_t address, void *to, size_t size);

static inline bool memory_read(struct thread_memory *memory, uint64_t address, void *to,
			       size_t size)
{
	uint64_t offset = address - memory->start;
	if (UNLIKELY(offset >= memory->size || memory->size - offset < size))
		return memory_read_slow(memory, address, to, size);
	memcpy(to, memory->bytes + offset, size);
	return true;
}

static inline bool memory_read_word(struct thread_memory *memory, uint64_t address, uint64_t *word)
{
	return memory_read(memory, address, word, sizeof(*word));
}
