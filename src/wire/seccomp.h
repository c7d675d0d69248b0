// Tells what a seccomp filter would do, without making the system call.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
	SECCOMP_CALL_WORDS = 8 // For a set of system calls, at a bit each.
};

struct sock_fprog;

// Whether the filter would neither kill nor signal the process, whatever the call's arguments.
bool seccomp_filter_allows(const struct sock_fprog *filter, uint32_t number);
