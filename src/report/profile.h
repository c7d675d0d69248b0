// A recording in memory. Every output format is a view of this, most through report/query.h.
//
// Tables refer to each other by index. Strings belong to the profile, are never NULL unless a
// comment says so, and come from the file: treat them as hostile. Times are
// nanoseconds since the recording began. A loaded profile does not change, and no sum of its
// values overflows.
#pragma once

#include "base/error.h"
#include "base/vec.h"
#include "report/memory_history.h"

#define PROFILE_NONE UINT32_MAX
#define PROFILE_DEFAULT_HEAP "libc.malloc"

struct query;

struct profile_mapping {
	const char *path;			     // "" if unknown.
	const char *build_id;			     // Hexadecimal, or "".
	uint64_t start, end, file_offset, load_bias; // As in the first process that mapped it.
};

enum function_role {
	ROLE_PROGRAM,
	ROLE_ALLOCATOR, // malloc, operator new, xmalloc, Rust's shims: never to blame for memory.
	ROLE_LIBRARY,	// A language's own containers and runtime: their caller is to blame.
	ROLE_KERNEL,
	ROLE_PROFILER, // Stands for all time spent inside libcairn.so.
	ROLE_MARKER,   // No code: the root of a stack that was cut, or a missing stack.
};

// One for each distinct name.
struct profile_function {
	const char *name;   // Demangled, or "library+0xOFFSET" if !named.
	const char *symbol; // As recorded, perhaps mangled.
	enum function_role role;
	bool named;
};

// A line in a function. An inlined call is a frame of its own, with its caller's address.
struct profile_frame {
	uint32_t function;
	uint32_t mapping;
	uint64_t address; // In the ELF file's own terms.
	const char *file; // "" if unknown.
	uint32_t line;	  // 0 if unknown.
	bool inlined;	  // Into the frame of the parent stack.
	bool in_runtime;  // By its file, it is part of libc or a language's standard library.
};

// Stacks form a trie. Stack 0 is the empty one and has no frame; a parent's index is always below
// its children's, so one pass in either direction visits the trie top-down or bottom-up.
struct profile_stack {
	uint32_t parent;
	uint32_t frame; // The innermost one.
	uint32_t depth;
	uint32_t blamed; // See stack_blame().
	bool cut; // Its root is a ROLE_MARKER frame: it does not reach the thread's first frame.
};

enum process_end {
	PROCESS_RUNNING, // Or not known to have ended.
	PROCESS_EXITED,
	PROCESS_SIGNALED,
	PROCESS_OOM_KILLED,
	PROCESS_REPLACED, // By exec; what the pid ran next is another profile_process.
};

struct profile_process {
	int32_t pid;
	const char *name;    // Base name of argument 0, or "pid-N".
	const char *command; // Arguments joined by spaces, or "".
	enum process_end end;
	int status; // The exit status or the signal.
	uint64_t start_ns, end_ns;
	uint32_t previous; // What the pid ran before its exec, or PROFILE_NONE.
};

// Thread id 0 stands for "not recorded".
struct profile_thread {
	uint32_t process;
	int32_t tid;
	const char *name;
};

// Estimates, already scaled for sampling.
struct heap_counts {
	int64_t allocated, freed, temporary;		  // Bytes.
	int64_t alloc_count, free_count, temporary_count; // Blocks.
};

// One heap of one process.
struct profile_heap {
	uint32_t process;
	const char *name;
	uint64_t interval, first_interval; // Bytes between samples; 1 is exact.
	int64_t peak_bytes;
	uint64_t peak_ns;
	uint64_t lost;
	bool from_startup;
	// By heapprofd: the peak is the largest snapshot's, blocks are counted only if they were
	// sampled, and threads, sizes and temporary blocks are unknown.
	bool basic;
	bool thinned;	// Snapshots were left out as the file neared its size limit.
	bool peak_only; // Recorded with dump_at_max: the counts are those of the peak.
	bool overran, corrupted, rejected, hit_guardrail, client_error;
};

// What one thread allocated from one heap with one stack, in one class of sizes.
struct profile_site {
	uint32_t heap, thread, stack;
	struct heap_counts total;	// At the last snapshot.
	int64_t peak_bytes, peak_count; // Live when its heap was largest.
	uint64_t samples, incomplete_samples;
	uint64_t min_size, max_size; // Within one power of two; both 0 if they were not recorded.
};

// A heap's size at a moment: one for each snapshot, and more between them.
struct profile_level {
	uint32_t heap;
	uint64_t time_ns;
	int64_t live_bytes;
};

struct profile_snapshot {
	uint32_t heap;
	uint64_t time_ns;
	int64_t live_bytes; // Of the whole heap.
	const char *name;   // Given by the program, or NULL.
};

// By how much a site's counts rose between its heap's previous snapshot and this one.
struct profile_change {
	uint32_t site, snapshot;
	struct heap_counts rise;
};

struct profile_cpu_sample {
	uint64_t time_ns;
	uint32_t thread, stack;
	uint32_t count;	 // Samples taken; above 1 where history was merged.
	uint32_t weight; // Samples stood for; above count where the recording thinned out.
	uint64_t events; // Nanoseconds if profile_cpu.is_time, otherwise events; 0 if unknown.
};

// Why a sample has no stack. The first values are those of Perfetto's SampleSkipReason.
enum cpu_skip {
	CPU_SKIP_UNKNOWN,
	CPU_SKIP_UNREADABLE_PROCESS,
	CPU_SKIP_UNWINDING,
	CPU_SKIP_QUEUE_FULL,
	CPU_SKIP_OUT_OF_SCOPE, // Not a loss.
	CPU_SKIP_OTHER,
	CPU_SKIP_COUNT,
};

struct profile_cpu {
	bool recorded;
	const char *event; // Such as "cpu-clock".
	bool is_time;
	uint64_t frequency_hz; // 0 when sampling by period.
	uint64_t lost, skipped[CPU_SKIP_COUNT];
	uint64_t of_other_events; // Left out: only the first event with stacks is shown.
	uint64_t without_stack;	  // Samples for which the config asked only counts.
	uint64_t readings; // Of polled counters. They belong to no thread, and are not samples.
	uint64_t used_ns;  // CPU time that the samples should account for; 0 if unknown.
	bool kernel_excluded, hit_guardrail, thinned;
};

// Something that the recorder had to say.
struct profile_message {
	int32_t pid; // 0 for the whole recording.
	const char *text;
	const char *hint; // Or NULL.
	bool about_heap, about_cpu;
	bool is_warning;
};

enum profile_file_state {
	PROFILE_FILE_COMPLETE,
	PROFILE_FILE_UNFINISHED, // Still being written, or its recorder was killed.
	PROFILE_FILE_CUT,	 // Cut or damaged; see file_problem.
};

struct profile {
	const char *path;
	bool is_from_standard_input;
	const char *command;	      // What was recorded, or "".
	bool wanted_heap, wanted_cpu; // What the recorder set out to record, if it said.
	const char *wanted_heaps;     // The value of --heaps, or NULL.
	uint64_t file_bytes;
	enum profile_file_state file_state;
	const char *file_problem;   // Or NULL.
	uint64_t damaged_records;   // Undecodable, or referring to something undefined.
	uint64_t dropped_packets;   // Gaps that the tracing service reported.
	uint64_t start_realtime_ns; // Since 1970; 0 if unknown.
	uint64_t duration_ns;
	bool history_merged; // Neighbouring changes or samples were merged to bound memory.

	VEC(struct profile_mapping) mappings;
	VEC(struct profile_function) functions;
	VEC(struct profile_frame) frames;
	VEC(struct profile_stack) stacks;
	VEC(struct profile_process) processes;
	VEC(struct profile_thread) threads;
	VEC(struct profile_heap) heaps;
	VEC(struct profile_site) sites;
	VEC(struct profile_level) levels;	    // Those of one heap are in time order.
	VEC(struct profile_snapshot) snapshots;	    // Those of one heap are in time order.
	VEC(struct profile_change) changes;	    // Those of one heap are in order of snapshot.
	VEC(struct profile_cpu_sample) cpu_samples; // In file order.
	VEC(struct profile_message) messages;
	struct profile_cpu cpu;
	struct memory_history memory;

	struct profile_storage *storage; // Owns the strings.
};

// All zero is a good default.
struct profile_options {
	const char *const *debug_dirs; // Searched for names that the recording lacks.
	size_t debug_dir_count;
	const struct query *query; // If set, its moments stay exact when history is merged.
	bool without_stacks;	   // Much quicker, for totals: every stack is the empty one.
	size_t history_limit;	   // Changes and samples kept before merging; 0 for the default.
};

// A cut or damaged file loads as far as it goes. An empty or foreign one is an error.
struct error *profile_load(const char *path, const struct profile_options *options,
			   struct profile **ret);
struct error *profile_load_memory(const void *bytes, size_t size,
				  const struct profile_options *options, struct profile **ret);
void profile_destroy(struct profile *profile);

static inline void drop_profile(struct profile **profile)
{
	profile_destroy(*profile);
}

// The innermost frame and function of a stack other than 0.
static inline const struct profile_frame *stack_frame(const struct profile *profile, uint32_t stack)
{
	return &profile->frames.items[profile->stacks.items[stack].frame];
}

static inline const struct profile_function *stack_function(const struct profile *profile,
							    uint32_t stack)
{
	return &profile->functions.items[stack_frame(profile, stack)->function];
}

// The part of a stack that ends at the frame to blame: the innermost one that belongs to neither an
// allocator nor a language's runtime.
static inline uint32_t stack_blame(const struct profile *profile, uint32_t stack)
{
	return profile->stacks.items[stack].blamed;
}

static inline void heap_counts_add(struct heap_counts *sum, const struct heap_counts *more)
{
	sum->allocated += more->allocated;
	sum->freed += more->freed;
	sum->temporary += more->temporary;
	sum->alloc_count += more->alloc_count;
	sum->free_count += more->free_count;
	sum->temporary_count += more->temporary_count;
}

// Class N holds the sizes above 2^(N-1), up to 2^N.
static inline uint32_t size_class_of(uint64_t size)
{
	return size > 1 ? 64 - __builtin_clzll(size - 1) : 0;
}
