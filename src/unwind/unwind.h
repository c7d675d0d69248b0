// Turns a thread's registers and stack into a list of frames.
//
// Call frame information comes first. Where there is none, or the stack copy runs out, the walk
// goes on by frame pointers, but only from a frame at which the two are proven to meet. A stack
// that cannot be finished is returned as far as it is certain, with the reason.
#pragma once

#include "arch/regs.h"
#include "unwind/space.h"

// The values of Perfetto's StackUnwindError.
enum unwind_error {
	UNWIND_COMPLETE = 1,	   // Reached the first frame of the thread or coroutine.
	UNWIND_MEMORY_INVALID = 2, // The stack copy ran out, or memory could not be read.
	UNWIND_NO_INFO = 3,
	UNWIND_UNSUPPORTED = 4,
	UNWIND_INVALID_MAP = 5,
	UNWIND_MAX_FRAMES_EXCEEDED = 6,
	UNWIND_REPEATED_FRAME = 7,
	UNWIND_INVALID_ELF = 8,
	UNWIND_BAD_ARCH = 12,
};

// Perfetto's name for it, such as "MEMORY_INVALID".
const char *unwind_error_name(enum unwind_error error);

struct unwind_input {
	struct regs regs; // The program counter and the stack pointer are needed.
	// RIP follows a call, as in a hook's caller. False for an interrupted instruction.
	bool pc_is_return_address;
	// A copy of the memory from RSP upwards. If NULL, the space's mem descriptor is read, and
	// the thread must be waiting.
	const void *stack;
	size_t stack_size;
	// The user part of the kernel's frame-pointer chain, without context markers: RIP, then
	// return addresses. May be empty.
	const uint64_t *chain;
	size_t chain_length;
	size_t chain_limit; // A chain this long may have been cut by the kernel. 0: no limit.
};

struct unwind_frame {
	uint64_t pc;	  // As found: the return address, or the interrupted instruction.
	uint64_t address; // What to look up and name: pc - 1 for a return address, else pc.
	const struct mapping *mapping; // Borrowed from the space. NULL if the address is in none.
};

// The ELF virtual address, which Perfetto calls rel_pc.
static inline uint64_t unwind_frame_rel_pc(const struct unwind_frame *frame)
{
	return frame->mapping ? frame->address - frame->mapping->bias : frame->address;
}

struct unwind_result {
	size_t count;
	enum unwind_error error;
};

// Holds a cache of rules and scratch memory. Each thread has its own, for any number of spaces.
struct unwinder;

struct unwinder *unwinder_create(void);
void unwinder_destroy(struct unwinder *unwinder);

// Releases the cache, which fills again on use.
void unwinder_trim(struct unwinder *unwinder);

// Writes at most `capacity` frames, innermost first. Allocates nothing once the cache is warm.
struct unwind_result unwind_stack(struct unwinder *unwinder, struct space *space,
				  const struct unwind_input *input, struct unwind_frame *frames,
				  size_t capacity);

// The same from a frame-pointer chain alone, for configs that ask for no DWARF. Only the chain
// fields of the input are used.
struct unwind_result unwind_chain(struct unwinder *unwinder, struct space *space,
				  const struct unwind_input *input, struct unwind_frame *frames,
				  size_t capacity);

// Describes one address of a stack that a client walked, as the unwinder would have.
struct unwind_frame unwind_frame_at(struct unwinder *unwinder, struct space *space, uint64_t pc,
				    bool is_return_address);
