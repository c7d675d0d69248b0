// What one recording wants of the heap source: every field of Perfetto's HeapprofdConfig, under its
// own name, and then what `cairn record` adds. A zeroed config has heapprofd's defaults.
//
// A config only borrows its strings and arrays; heap_session_start() takes a deep copy.
#pragma once

#include "base/error.h"

#include <sys/types.h>

#define HEAP_NAME_MALLOC "libc.malloc"
#define HEAP_NAME_MMAP "mmap"
#define HEAP_MAX_NAMES 64
#define HEAP_MAX_NAME_LENGTH 63
#define HEAP_DEFAULT_INTERVAL 4096
#define HEAP_DEFAULT_RING_SIZE (8 * MIB)
#define HEAP_MIN_RING_SIZE (8 * KIB)
#define HEAP_MAX_RING_SIZE (500 * MIB)

struct heap_listener;

struct heap_strings {
	const char *const *items;
	size_t count;
};

// What a program does when its ring is full.
enum heap_pressure {
	// As block_client, its timeout and the adaptive_sampling fields say.
	HEAP_PRESSURE_AS_CONFIGURED,
	// A program of started_tree waits, and loses nothing. Any other is never held up for long:
	// its interval widens, and at worst its profile ends with buffer_overran.
	HEAP_PRESSURE_AUTOMATIC,
};

struct heap_config {
	uint64_t sampling_interval_bytes;    // 1 records every allocation.
	struct heap_strings process_cmdline; // Matched against argument 0, as heapprofd does.
	const pid_t *pids;
	size_t pid_count;
	bool all;
	uint32_t dump_phase_ms;
	uint32_t dump_interval_ms; // 0: no timer, unless automatic_dumps is set.
	struct heap_strings skip_symbol_prefix;
	uint64_t shmem_size_bytes; // 0: HEAP_DEFAULT_RING_SIZE.
	bool block_client;
	uint32_t block_client_timeout_us;
	bool no_startup;
	bool no_running;
	bool dump_at_max;
	bool stream_allocations;
	uint32_t min_anonymous_memory_kb;
	uint32_t max_heapprofd_memory_kb;
	uint64_t max_heapprofd_cpu_secs;
	bool disable_fork_teardown;
	bool disable_vfork_detection;
	struct heap_strings heaps; // None, without all_heaps: HEAP_NAME_MALLOC.
	bool all_heaps;
	struct heap_strings exclude_heaps;
	const uint64_t *heap_sampling_intervals; // None, or one for each of heaps.
	size_t heap_sampling_interval_count;
	uint64_t adaptive_sampling_shmem_threshold;
	uint64_t adaptive_sampling_max_sampling_interval_bytes;

	// Every process that connects to this private listener is a target. Not copied.
	const struct heap_listener *started_tree;
	// Matched against the base name of argument 0, comm, or the base name of the executable.
	struct heap_strings names;
	// What a profiled process starts from now on is a target too. Descendants that already run
	// are the caller's to list in pids.
	bool follow_children;
	enum heap_pressure pressure;
	// Under HEAP_PRESSURE_AUTOMATIC, sustained pressure widens a started program's interval
	// too.
	bool widen_interval;
	// Dump whenever a heap passes its last written peak by 2.5%, and, unless dump_interval_ms
	// is set, each second at first and at least each minute as the run grows long.
	bool automatic_dumps;
	// Clients take CPU samples at this period, for heap_output.cpu_sample. 0: they take none.
	uint64_t cpu_timer_period_ns;
	// The observer ends the engine on HEAP_EVENT_INIT_EXITING.
	bool init_awaits_engine;
	bool no_heaps; // For a session that only carries CPU samples.
	// How messages name this recording, such as "cairn record (pid 4242)". May be NULL.
	const char *label;
};

// Says which field is wrong and why. heap_session_start() calls it too.
struct error *heap_config_check(const struct heap_config *config);

// Whether process_cmdline or all select a program that has this argument 0.
bool heap_config_matches_command(const struct heap_config *config, const char *argument0);

// Whether process_cmdline, names or all select this running process.
bool heap_config_matches_process(const struct heap_config *config, pid_t pid);

// The interval that the heap of this name starts with, or 0 if it is not wanted.
uint64_t heap_config_interval(const struct heap_config *config, const char *heap_name);

// A process_cmdline pattern or an argument 0, cut as heapprofd cuts it. The caller frees it.
char *heap_normalise_command(const char *command);

struct heap_config *heap_config_clone(const struct heap_config *config);
void heap_config_destroy(struct heap_config *clone);
