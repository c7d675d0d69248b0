// System calls that bypass libc: they set no errno, are no cancellation points, and cannot be
// interposed by the program. The result is the kernel's, so -errno on failure.
#pragma once

#include <stdint.h>
#include <sys/syscall.h>

#if defined(__x86_64__)
#include "arch/x86_64/syscall.h"
#endif

// RAW_SYSCALL(number, up to six integers or pointers)
#define RAW_SYSCALL(...) RAW_SYSCALL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define RAW_SYSCALL_PADDED(number, a, b, c, d, e, f, ...)                                \
	raw_syscall(number, (const long[6]){ (long)(a), (long)(b), (long)(c), (long)(d), \
					     (long)(e), (long)(f) })
