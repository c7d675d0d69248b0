// The processes and threads that a source has met, as they were at the time of the record being
// handled. The kernel's records keep them up to date, so a process that has long exited still has
// its name and its mappings. /proc is asked only for what those records cannot tell.
//
// For the worker's thread only.
#pragma once

#include "cpu/plan.h"
#include "cpu/scope.h"

struct cpu_opener;
struct notes;

enum cpu_maps_state {
	CPU_MAPS_UNKNOWN, // Met in mid-run.
	CPU_MAPS_KNOWN,
	CPU_MAPS_UNREADABLE, // Until its next exec.
};

struct cpu_process {
	struct cpu_identity identity;
	uint64_t identified_at; // When /proc was last asked; 0 if not since the last change.
	uint64_t changed_at;	// When it was met, or last took another name.
	enum cpu_verdict verdict;
	bool was_added;		   // To the source, as opposed to being a child of one that was.
	bool descends_from_target; // Or was one before its exec.
	bool parent_is_known;	   // Its fork was seen, or its ancestors have been judged.
	bool is_named;		   // In the trace.
	bool in_exec;		   // Its registers may still be those of the old program.

	struct space *space; // May be NULL.
	enum cpu_maps_state maps;
	uint64_t maps_read_at;
	uint64_t doubted_maps_at;  // When /proc was seen to be ahead of the records, or 0.
	struct cpu_opener *opener; // One that was not waited for to the end.
	size_t thread_count;
};

// What is known of the event that samples one thread on one CPU.
struct cpu_stream {
	uint32_t cpu;
	uint64_t event_id;
	uint64_t counts[PERF_MAX_COUNTERS]; // At the last sample.
};

struct cpu_thread {
	pid_t tid;
	struct cpu_process *process;
	char comm[CPU_COMM_BYTES]; // Empty if unknown.
	bool is_named;
	uint64_t ended_at; // 0 while it runs.
	VEC(struct cpu_stream) streams;
};

struct cpu_tasks {
	const struct cpu_plan *plan;
	struct notes *notes;
	struct cpu_scope scope;
	struct map processes, threads;
	VEC(struct cpu_opener *) abandoned;
	uint64_t now;	  // The time of the record being handled.
	uint64_t lost_at; // When records were last lost.
};

void cpu_tasks_init(struct cpu_tasks *tasks, const struct cpu_plan *plan, struct notes *notes);
void cpu_tasks_deinit(struct cpu_tasks *tasks);

// These add what is not there yet. A result is valid until the next record or sweep.
struct cpu_process *cpu_tasks_process(struct cpu_tasks *tasks, pid_t pid);
struct cpu_thread *cpu_tasks_thread(struct cpu_tasks *tasks, pid_t pid, pid_t tid);

// Follows an mmap, comm, fork or exit record.
void cpu_tasks_apply(struct cpu_tasks *tasks, const struct perf_record *record);

// Forgets threads that ended a while ago. With `ask_kernel`, also looks for those whose exit
// record never came.
void cpu_tasks_sweep(struct cpu_tasks *tasks, bool ask_kernel);

// process.c: what takes a look at /proc.

bool cpu_process_in_scope(struct cpu_tasks *tasks, struct cpu_process *process);

// Makes process->space ready for unwinding, or returns false.
bool cpu_process_open(struct cpu_tasks *tasks, struct cpu_process *process);

// These write the name to the trace unless it is there.
void cpu_process_name(struct cpu_tasks *tasks, struct cpu_process *process);
void cpu_thread_name(struct cpu_tasks *tasks, struct cpu_thread *thread);
