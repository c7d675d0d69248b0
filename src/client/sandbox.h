// Seccomp filters that the program installs while the client is loaded. One of them may kill the
// process for a system call that the program never makes, so the client asks before making any.
// Filters from before the client's start have let its start-up through.
#pragma once

#include <stdbool.h>
#include <sys/syscall.h>

#include "wire/seccomp.h"

bool sandbox_has_filter(void);

// Whether no filter would kill or signal the process for this call, whatever its arguments.
bool sandbox_allows(long number);

// The same for all the calls of loading the client and of a handshake.
bool sandbox_allows_handshake(void);

// Whether the futex operations of ring and walker are allowed, and the client's private mappings.
// Many filters allow only some uses of those calls.
bool sandbox_allows_futexes(void);
bool sandbox_allows_private_maps(void);

// Call these just before and, if it worked, just after the system call that installs a filter. NULL
// stands for strict mode.
void sandbox_begin_change(void);
void sandbox_end_change(bool installed, const struct sock_fprog *filter);

// For the filters of a process that is attached to, which the engine has read.
void sandbox_forbid(const uint64_t calls[SECCOMP_CALL_WORDS]);
