// The state shared by the files that build a profile from packets. Private to src/report.
//
// Until load.c finishes, times in the profile are BOOTTIME, stacks are nodes of the stack reader,
// and a CPU sample's thread is an index into `tasks`.
#pragma once

#include "report/profile.h"
#include "trace/clock_reader.h"
#include "trace/stack_reader.h"

// No heap is this large. It keeps sums of levels from overflowing.
#define PROFILE_MAX_LEVEL (UINT64_C(1) << 47)

struct profile_storage {
	struct interner strings;
};

// Part of a heap dump that waits for the packet that commits it.
struct pending_dump {
	uint8_t *bytes;
	size_t size;
	uint64_t packet_ns;
};

struct sequence {
	struct interned_tables tables;
	uint64_t serial; // A new one whenever its state is cleared.
	uint64_t clock;	 // Of packets that name none.
	uint64_t gaps;
	bool started, valid, has_profile;

	VEC(struct pending_dump) pending;

	const char *event; // What its CPU samples count; NULL until the defaults say.
	bool counts_time, kernel_excluded;
	uint64_t frequency_hz;
	uint64_t period; // Events for each sample, if that is fixed.
	uint64_t cpu_used_ns;
};

// Bytes allocated and freed, then blocks, as heapprofd last gave them for a stack.
struct counter {
	uint64_t totals[4];
};

struct heap_state {
	uint32_t last_snapshot; // Or PROFILE_NONE.
	uint64_t last_commit;
	uint64_t peak_epoch; // Rises with each new peak.
	int64_t live_bytes;
};

// Something said of a pid, which only the whole file can tie to one of the programs that it ran.
struct process_event {
	int32_t pid;
	uint64_t time_ns;
	size_t order;
	const char *name, *command; // NULL for an exit.
	enum process_end end;
	int status;
};

struct task {
	int32_t pid, tid;
	const char *name;
};

// From start_ns on, a pid ran this program.
struct program_span {
	int32_t pid;
	uint64_t start_ns;
	uint32_t process;		// PROFILE_NONE until some data needs one.
	struct profile_process details; // Used only while there is no process.
};

struct loader {
	struct profile *profile;
	const struct profile_options *options;
	struct stack_reader stacks;
	struct clock_reader clocks;
	struct map sequences;
	uint64_t sequence_serial;
	uint64_t first_ns, last_ns; // Of all that is part of the profile.
	uint64_t value_sum; // Of all magnitudes so far; bounding it rules out overflow later.
	bool has_start_note, has_end_note;
	uint64_t format_version;

	struct map process_by_program, thread_by_id, task_by_id;
	VEC(struct task) tasks;
	VEC(struct process_event) process_events;
	VEC(struct program_span) spans; // By pid, then time.

	struct map heap_by_name;
	VEC(struct heap_state) heap_states;
	struct interner site_keys, counter_keys;
	VEC(uint64_t) site_epochs; // The peak epoch for which each site has saved its value.
	VEC(struct counter) counters;
	uint64_t commit_serial;

	size_t change_limit, sample_limit;
	bool has_cpu_stacks;
};

// load.c

const char *loader_text(struct loader *loader, const struct field *text);
void loader_see_time(struct loader *loader, uint64_t time_ns);

// Returns false, and counts a damaged record, if values this large cannot be real.
bool loader_admit(struct loader *loader, uint64_t magnitude);

// A marker stands in for a stack that is undefined.
uint32_t loader_stack(struct loader *loader, struct sequence *sequence, uint64_t callstack_id);

// load_notes.c

void load_notes(struct loader *loader, const struct field *message, uint64_t time_ns);

// load_processes.c

// The program is cairn's number for it, or 0 if the trace has only pids.
uint32_t loader_process(struct loader *loader, int32_t pid, uint64_t program);
uint32_t loader_thread(struct loader *loader, uint32_t process, int32_t tid);
uint32_t loader_task(struct loader *loader, int32_t pid, int32_t tid);
void load_process_tree(struct loader *loader, const struct field *message, uint64_t time_ns);
void load_processes_finish(struct loader *loader);

// The process that a pid was at a time. Only after load_processes_finish() has begun.
uint32_t loader_process_at(struct loader *loader, int32_t pid, uint64_t time_ns);

// load_heap.c

void load_heap_packet(struct loader *loader, struct sequence *sequence, const struct field *message,
		      uint64_t time_ns);
void load_heap_commit(struct loader *loader, struct sequence *sequence);
void load_heap_discard(struct sequence *sequence);
void load_heap_finish(struct loader *loader);

// load_cpu.c

void load_cpu_defaults(struct loader *loader, struct sequence *sequence,
		       const struct field *message);
void load_cpu_sample(struct loader *loader, struct sequence *sequence, const struct field *message,
		     uint64_t time_ns);
void load_cpu_usage(struct loader *loader, struct sequence *sequence, const struct field *message);

// load_history.c: merges changes and samples once there are too many.

void load_history_bound_changes(struct loader *loader);
void load_history_bound_samples(struct loader *loader);

// load_stacks.c: names the frames and builds the profile's stacks.

struct error *load_stacks_finish(struct loader *loader);
