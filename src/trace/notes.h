// What a recording says about itself, and the names of its processes and threads. One for each
// recording, on a sequence of its own. Thread-safe.
#pragma once

#include "trace/packet.h"

#include <sys/types.h>

struct notes;

struct notes *notes_create(struct sink *sink);

// Call it before the sink ends. Accepts NULL.
void notes_destroy(struct notes *notes);

void notes_flush(struct notes *notes);

struct notes_setting {
	const char *name;
	const char *value;
};

// Each list may be NULL, and ends with NULL or a NULL name.
void notes_start(struct notes *notes, char *const *command, const char *const *sources,
		 const struct notes_setting *settings);

// For reports to repeat. The pid is 0 if it concerns no one process, and the hint may be NULL.
void notes_notice(struct notes *notes, Trace__NoticeKind kind, pid_t pid, const char *message,
		  const char *hint);

// The status is as from waitpid(), or -1 if it is unknown.
void notes_exit(struct notes *notes, pid_t pid, int wait_status, bool out_of_memory);

// Marks the recording as complete. cpu_time_ns is 0 if it is unknown.
void notes_end(struct notes *notes, const char *reason, uint64_t cpu_time_ns);

// Names a process; call it again after exec. The command line is as in /proc/PID/cmdline, with
// arguments ended by NULs; a lone comm will do. The ppid and uid are -1 if they are unknown.
// Repeats of what was written last for a pid or tid are left out.
void notes_process(struct notes *notes, pid_t pid, pid_t ppid, uid_t uid, const char *cmdline,
		   size_t cmdline_size);
void notes_thread(struct notes *notes, pid_t pid, pid_t tid, const char *name);

// The same for a name that the process took earlier: at that BOOTTIME, or now if it is 0.
void notes_process_at(struct notes *notes, uint64_t boottime, pid_t pid, pid_t ppid, uid_t uid,
		      const char *cmdline, size_t cmdline_size);
