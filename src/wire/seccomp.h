// Tells what a seccomp filter would do, without making the system call.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
	SECCOMP_CALL_WORDS = 8 // For a set of system calls, at a bit each.
};

struct sock_fprog;

struct seccomp_call {
	uint32_t number;
	uint32_t known; // A bit for each argument that is given.
	uint64_t arguments[6];
};

// Whether the filter would neither kill nor signal the process, whatever the other arguments.
bool seccomp_filter_allows_call(const struct sock_fprog *filter, const struct seccomp_call *call);

// The same with no argument given.
bool seccomp_filter_allows(const struct sock_fprog *filter, uint32_t number);
