// Keeps a stack walk from faulting, whatever the rules or the stack hold: it reads only pages that
// have been probed. Each thread remembers one range of those from walk to walk.
#pragma once

#include "client/state.h"

enum {
	READABLE_COUNT_BITS = 28
};

struct readable {
	uint64_t low, high; // In whole pages.
};

// Asks the kernel, with a system call.
bool readable_probe(uint64_t address);

static inline struct readable readable_recall(void)
{
	uint64_t pages = this_thread.readable_pages;
	uint64_t low = (pages >> READABLE_COUNT_BITS) * PAGE_BYTES;
	return (struct readable){ low, low + pages % (1 << READABLE_COUNT_BITS) * PAGE_BYTES };
}

static inline bool readable_covers(const struct readable *range, uint64_t address)
{
	return address - range->low < range->high - range->low;
}

// Extends or moves the range to the address. Returns false if that cannot be read.
bool readable_widen(struct readable *range, uint64_t address);

static inline bool readable_reach(struct readable *range, uint64_t address)
{
	return LIKELY(readable_covers(range, address)) || readable_widen(range, address);
}

// Any memory but the thread's own stack may have been unmapped since it was probed. Call frame
// information does not lead there, but a guess may: this drops such pages from the range.
void readable_renew(struct readable *range, uint64_t sp, bool is_main_thread);
