// A recording: the sources that a config asks for, and the sink that they write to. `cairn record`
// runs one into a file, and the daemon one for each data source that traced starts.
//
// Every call and callback is on the thread that runs the loop.
#pragma once

#include "base/proc.h"
#include "cpu/source.h"
#include "heap/session.h"
#include "trace/notes.h"

struct recording;

// Each may be NULL. None may finish the recording: post that to the loop.
struct recording_observer {
	// A process's heap is being recorded from now on.
	void (*process)(void *context, pid_t pid);
	// Its heap will not be recorded. Returns true if it has told the user; otherwise the
	// recording prints a warning.
	bool (*refused)(void *context, pid_t pid, const struct error *why);
	// A guardrail has ended a source.
	void (*guardrail)(void *context);
	// The started program is pid 1 and is exiting. The engine will not outlive it.
	void (*init_exiting)(void *context);
	void *context;
};

struct recording_options {
	struct loop *loop;
	struct heap_service *heap_service; // May be NULL if no heap source will be added.
	struct sink *sink;		   // The caller's, to end after the recording.
	struct heap_strings skip_symbol_prefix;
	struct recording_observer observer;
};

struct recording *recording_create(const struct recording_options *options);

// For notes_start() and the like.
struct notes *recording_notes(struct recording *recording);

// The first heap source, or NULL.
struct heap_session *recording_heap_session(struct recording *recording);

// What to do about a running process that a config names, by pid or by name, and that has no
// dormant client. A config's `all` never enters anything.
enum recording_entry {
	RECORDING_ENTRY_EXPLAIN,    // Refuse it, with the remedy.
	RECORDING_ENTRY_ATTACH,	    // Use ptrace, on a thread of the recording's own.
	RECORDING_ENTRY_KEEP_WATCH, // The same, also for matching processes that start later.
};

// For pids, names and `all`, open the service's run directory first. Resident memory is recorded
// along with the heap. Samples from the clients' CPU timers go to the CPU source added last.
struct error *recording_add_heap(struct recording *recording, const struct heap_config *config,
				 enum recording_entry entry);

// True until the processes that ran when a heap source was added have been entered, or refused.
bool recording_is_entering(const struct recording *recording);

// The caller starts the source, as cpu/source.h describes; the recording stops and frees it.
struct error *recording_add_cpu(struct recording *recording, const struct cpu_config *config,
				struct cpu_source **ret);

// Frees a source that could not be started.
void recording_drop_cpu(struct recording *recording, struct cpu_source *source);

// Records the process's resident memory even if its heap is not recorded.
void recording_follow_memory(struct recording *recording, pid_t pid);

// The status is as from waitpid(), or -1 if it is unknown.
void recording_note_exit(struct recording *recording, pid_t pid, int wait_status);

// Puts the problem in the trace, for reports to repeat, and prints it as a warning unless the same
// has been said many times. The pid may be 0. Destroys the error.
void recording_warn(struct recording *recording, Trace__NoticeKind kind, pid_t pid,
		    struct error *problem);

void recording_dump(struct recording *recording);
void recording_clear_incremental_state(struct recording *recording);

// Returns when what the sources had is in the sink, or after the timeout.
void recording_flush(struct recording *recording, unsigned timeout_ms);

struct recording_stats {
	bool has_heap, has_cpu;
	struct heap_stats heap; // Of the first source of each kind.
	struct cpu_stats cpu;
};

struct recording_stats recording_stats(struct recording *recording);

// Stops the sources in stages, writes their last packets and the names, and frees the recording.
// It blocks until all that is in the sink, and never waits for a profiled program. `reason` says
// why it ends; cpu_time_ns is what the programs used, or 0.
void recording_finish(struct recording *recording, const char *reason, uint64_t cpu_time_ns);
