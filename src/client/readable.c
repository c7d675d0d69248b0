#include "client/readable.h"

#include <errno.h>

#include "wire/futex.h"

enum {
	MAX_PROBED_GAP = 1 << 20 // A range is extended over this much; further off, it is replaced.
};

extern void *__libc_stack_end;

bool readable_probe(uint64_t address)
{
	long result = futex_touch((const uint32_t *)(address / 4 * 4));
	return result == 0 || result == -EAGAIN;
}

static bool probe_all(uint64_t low, uint64_t high)
{
	if (high - low > MAX_PROBED_GAP)
		return false;
	while (low < high && readable_probe(low))
		low += PAGE_BYTES;
	return low == high;
}

bool readable_widen(struct readable *range, uint64_t address)
{
	uint64_t page = address / PAGE_BYTES * PAGE_BYTES;
	if (address >> ADDRESS_BITS || !readable_probe(page))
		return false;
	if (page >= range->high && probe_all(range->high, page))
		range->high = page + PAGE_BYTES;
	else if (page < range->low && probe_all(page + PAGE_BYTES, range->low))
		range->low = page;
	else
		*range = (struct readable){ page, page + PAGE_BYTES };
	// One word, so that a signal handler cannot see half of it.
	this_thread.readable_pages = range->low / PAGE_BYTES << READABLE_COUNT_BITS |
				     (range->high - range->low) / PAGE_BYTES;
	return true;
}

void readable_renew(struct readable *range, uint64_t sp, bool is_main_thread)
{
	// glibc keeps a thread's variables at the top of its stack.
	uint64_t top = is_main_thread ? (uint64_t)__libc_stack_end : (uint64_t)&this_thread;
	if (sp <= top && readable_covers(range, sp) && readable_covers(range, top)) {
		range->high = align_up(top + 1, PAGE_BYTES);
		return;
	}
	*range = (struct readable){ 0, 0 };
	if (top - sp < MAX_PROBED_GAP)
		readable_widen(range, top);
	readable_reach(range, sp);
}
