// Include "arch/syscall.h" instead of this.
#pragma once

#include <linux/audit.h>

// What a seccomp filter sees in seccomp_data.arch.
#define SYSCALL_AUDIT_ARCH AUDIT_ARCH_X86_64

static inline long raw_syscall(long number, const long arguments[6])
{
	// Read first: a sanitizer's check is a call, which would clobber the registers below.
	long a = arguments[0], b = arguments[1], c = arguments[2];
	long d = arguments[3], e = arguments[4], f = arguments[5];
	register long r10 __asm__("r10") = d;
	register long r8 __asm__("r8") = e;
	register long r9 __asm__("r9") = f;
	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return number;
}
