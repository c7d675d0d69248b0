// What /proc says of processes. A process may end at any moment, so each read may fail. Functions
// that return int give 0 or an errno value; ENOENT and ESRCH mean that the process is gone.
// The parsers take any text.
#pragma once

#include "base/buf.h"
#include "base/vec.h"

#include <sys/types.h>

typedef VEC(pid_t) pid_list;

struct proc_stat {
	char comm[64];
	char state; // R, S, D, T, t, Z...
	pid_t ppid;
	pid_t process_group;
	bool is_kernel_thread;
	uint64_t cpu_ns;	  // User and system, in steps of a clock tick.
	uint64_t children_cpu_ns; // Of the children it has waited for.
	uint64_t start_ticks;	  // With the pid, identifies a process.
	uint32_t thread_count;
};

// Appends /proc/PID/NAME, with a NUL after it. Pid 0 is the caller.
int proc_read(pid_t pid, const char *name, struct buf *content);

// Opens /proc/PID/NAME, close-on-exec; -1 and errno on failure.
int proc_open(pid_t pid, const char *name, int flags);

// Where the link /proc/PID/NAME points, or NULL. The caller frees it.
char *proc_read_link(pid_t pid, const char *name);

bool proc_parse_stat(const char *text, struct proc_stat *stat);
int proc_read_stat(pid_t pid, struct proc_stat *stat); // A thread's id works too.

// For files of "Key: value" lines, such as status: the text after the key's colon, or NULL.
const char *proc_find_field(const char *text, const char *key);

// The number that the field starts with (sizes are in KiB), or the fallback.
uint64_t proc_field_number(const char *text, const char *key, uint64_t fallback);

// RssAnon + VmSwap in bytes, or 0.
uint64_t proc_anonymous_bytes(pid_t pid);

// A number under /proc/sys, such as "kernel/perf_event_paranoid", or the fallback.
long proc_read_setting(const char *name, long fallback);

// These append.
int proc_list_processes(pid_list *pids);
int proc_list_threads(pid_t pid, pid_list *tids);
void proc_add_descendants(pid_list *pids); // Of those in the list, parents first.

bool pid_list_contains(const pid_list *pids, pid_t pid);

// Whether argument 0's base name, comm or the executable's base name is `name`.
bool proc_has_name(pid_t pid, const char *name);

// A descriptor that becomes readable when the process has ended; -1 and errno on failure.
int proc_open_pidfd(pid_t pid);
