// Why a process cannot be entered, and what to do about it. The messages are clauses that follow
// "cannot attach to PROGRAM (pid N): ".
#pragma once

#include "attach/tracee.h"
#include "base/error.h"
#include "wire/attach.h"

// All that can be told without stopping a thread.
struct error *refusal_find(pid_t pid);

// Explains why PTRACE_SEIZE of this thread failed with EPERM.
struct error *refusal_of_ptrace(pid_t pid, pid_t tid);

// These add a remedy that needs a restart: a dormant client, or for a process in a sandbox, a
// client that connects before the sandbox is there.
struct error *refusal_suggest_preload(struct error *err);
struct error *refusal_suggest_startup(struct error *err);

// Whether the thread runs under seccomp filters that cairn itself does not run under.
bool seccomp_is_foreign(pid_t tid);

// Refuses what is known to be in the way before a stop: strict mode, or filters that cannot be
// read.
struct error *seccomp_refusal(pid_t pid);

// Runs the stopped thread's filters on every system call, and refuses if they might kill or signal
// the process for one that attaching needs.
struct error *seccomp_examine(const struct tracee *tracee,
			      uint64_t forbidden[static SECCOMP_CALL_WORDS]);

// Whether cairn has this capability in effect.
bool have_capability(int capability);
