// The heap source of one recording: which processes it wants, and their profiles on their way to a
// sink. All calls and all events happen on the thread that runs the service's loop.
#pragma once

#include "heap/config.h"

struct cpu_timer_sample;
struct frame_table;
struct heap_service;
struct heap_session;
struct memory_source;
struct notes;
struct sink;

// The recording's own; they must last until the session has stopped. The session names its
// processes and threads in the notes. Turning events into notices is left to the observer.
struct heap_output {
	struct sink *sink;
	struct frame_table *frames; // It applies skip_symbol_prefix.
	struct notes *notes;
	struct memory_source *memory; // May be NULL.
	// Needed with cpu_timer_period_ns. Called on the workers' threads.
	void (*cpu_sample)(void *context, const struct cpu_timer_sample *sample);
	void *cpu_context;
};

enum heap_event_kind {
	HEAP_EVENT_CONNECTED, // A process, or a new program in it after exec, is being profiled.
	HEAP_EVENT_ENDED, // Follows each CONNECTED, once the last dump is on its way to the sink.
	HEAP_EVENT_INIT_EXITING, // A started pid 1 is at its exit, and waits for the engine to end.
	HEAP_EVENT_NOT_FOLLOWED, // It ran exec, and the new program never connected.
	HEAP_EVENT_REJECTED,	 // Another recording has its heap; the message names that one.
	HEAP_EVENT_WARNING,	 // pid is 0 unless it is about one process.
	HEAP_EVENT_GUARDRAIL,	 // The session has ended every profile and takes no more.
};

enum heap_end {
	HEAP_END_NONE,
	HEAP_END_EXIT,
	HEAP_END_EXEC,
	HEAP_END_STOPPED, // The recording stopped; the process goes on.
	HEAP_END_OVERRAN,
	HEAP_END_CORRUPTED,
	HEAP_END_GUARDRAIL,
};

// Valid during the call only. Names and messages may hold any bytes that a program chose.
struct heap_event {
	enum heap_event_kind kind;
	pid_t pid;
	const char *name; // Of the program; never NULL.
	bool from_startup;
	enum heap_end end; // For ENDED.
	// Set when the user should be told: always for the last four kinds, and for an ENDED
	// that cut a profile short.
	const struct error *problem;
};

// A handler may call anything here but heap_session_destroy().
struct heap_observer {
	void (*event)(void *context, const struct heap_event *event); // May be NULL.
	void *context;
};

// Checks and copies the config, and starts to want its targets.
struct error *heap_session_start(struct heap_service *service, const struct heap_config *config,
				 struct heap_output output, struct heap_observer observer,
				 struct heap_session **ret);

// Adds a running process to the targets.
void heap_session_add_pid(struct heap_session *session, pid_t pid);

// Takes over the socket on which a client that ptrace is about to load will say hello, and makes
// the process a target. It fits attach_request.adopt, with the session as context. Any thread may
// call it until the session stops, and the handshake needs no help from the loop.
void heap_session_adopt(void *session, int socket, pid_t pid, uid_t uid, gid_t gid);

// Dumps every heap of every process, without waiting for it. `name` is NULL or names the snapshot.
void heap_session_dump(struct heap_session *session, const char *name);

// Waits until the dumps that workers have already taken have reached the sink. It takes none.
void heap_session_flush(struct heap_session *session);

// Sends clients back to sleep, drains their rings and writes the last dumps. It blocks until all of
// that has reached the sink, and never waits for a program. Pending events are delivered before it
// returns, and none after. Statistics stay readable. Calling it again does nothing.
void heap_session_stop(struct heap_session *session);

// Stops the session if need be. Accepts NULL.
void heap_session_destroy(struct heap_session *session);

// Bytes and allocations are estimates for HEAP_NAME_MALLOC, summed over processes.
struct heap_stats {
	uint32_t processes;	 // Being profiled now.
	uint64_t processes_seen; // Each program of an exec chain counts.
	uint64_t live_bytes;	 // In the processes being profiled now.
	uint64_t peak_bytes;	 // The largest peak of any one process.
	uint64_t allocated_bytes;
	uint64_t allocations;
	uint64_t samples; // Of all heaps.
	uint64_t complete_stacks;
	uint64_t lost_records;
	uint64_t interval_bytes; // The widest that has been in use.
};

// Cheap, and a few milliseconds behind the programs.
void heap_session_stats(struct heap_session *session, struct heap_stats *ret);

// Whether the process is being profiled now.
bool heap_session_has_process(const struct heap_session *session, pid_t pid);
