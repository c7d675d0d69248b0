#include "unwind/memory.h"

#include <unistd.h>

enum {
	// A frame's saved registers are read after its return address, and lie just below it.
	LOOK_BACK_BYTES = 128,
	PAGE_BYTES = 4096,
};

bool memory_read_slow(struct thread_memory *memory, uint64_t address, void *to, size_t size)
{
	if (memory->mem_fd < 0 || address > INT64_MAX - MEMORY_WINDOW_BYTES)
		return false;
	uint64_t back = MIN(address % PAGE_BYTES, LOOK_BACK_BYTES);
	// The read stops short at the end of the stack.
	ssize_t got =
		pread(memory->mem_fd, memory->window, MEMORY_WINDOW_BYTES, (off_t)(address - back));
	memory->bytes = memory->window;
	memory->start = address - back;
	memory->size = got > 0 ? (uint64_t)got : 0;
	if (memory->size < back + size)
		return false;
	memcpy(to, memory->window + back, size);
	return true;
}
