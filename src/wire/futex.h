// Futexes in shared memory. These leave errno alone and are not cancellation points.
#pragma once

#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>

#include "arch/syscall.h"

// Returns 0 or -errno. A negative timeout is for ever.
static inline long futex_wait(_Atomic uint32_t *word, uint32_t expected, int64_t timeout_us)
{
	struct timespec timeout = { timeout_us / 1000000, timeout_us % 1000000 * 1000 };
	return RAW_SYSCALL(SYS_futex, word, FUTEX_WAIT, expected, timeout_us < 0 ? NULL : &timeout);
}

// Reads the word and, with nobody to wake or move, does nothing else: -EFAULT if it is unreadable.
static inline long futex_touch(const uint32_t *word)
{
	return RAW_SYSCALL(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, word, 0);
}

static inline void futex_wake_all(_Atomic uint32_t *word)
{
	RAW_SYSCALL(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}
