// What a CPU source is to do: all of Perfetto's PerfEventConfig, and what `cairn record` adds.
//
// Begin with cpu_config_init(), then change fields. The config owns every array and string in it,
// all from malloc(), and cpu_config_deinit() frees them. A number left at 0 takes its default.
#pragma once

#include "cpu/event.h"

#include <sys/types.h>

#define CPU_DEFAULT_FREQUENCY 999
#define CPU_MAX_FOLLOWERS 16

// Numbered as Perfetto's PerfClock.
enum cpu_clock {
	CPU_CLOCK_DEFAULT = 0, // MONOTONIC_RAW.
	CPU_CLOCK_REALTIME = 1,
	CPU_CLOCK_MONOTONIC = 2,
	CPU_CLOCK_MONOTONIC_RAW = 3,
	CPU_CLOCK_BOOTTIME = 4,
};

// Numbered as Perfetto's UnwindMode.
enum cpu_unwind_mode {
	CPU_UNWIND_SKIP = 1,
	CPU_UNWIND_DWARF = 2,		     // Continued with frame pointers where it ends early.
	CPU_UNWIND_FRAME_POINTER = 3,	     // Followed through the copy of the stack.
	CPU_UNWIND_KERNEL_FRAME_POINTER = 4, // Followed by the kernel; no stack is copied.
};

enum cpu_kernel_frames {
	CPU_KERNEL_FRAMES_OFF,
	CPU_KERNEL_FRAMES_ON,
	CPU_KERNEL_FRAMES_IF_ALLOWED, // Like ON, but silent when the user may not have them.
};

struct cpu_pids {
	pid_t *items;
	size_t count;
};

struct cpu_strings {
	char **items;
	size_t count;
};

void cpu_pids_add(struct cpu_pids *list, pid_t pid);
void cpu_strings_add(struct cpu_strings *list, const char *text); // Copies the text.

// Which processes' samples are kept. Exclusions come first, then targets. With no targets, shards
// or additional count every process is admitted. It applies however the source was started.
struct cpu_scope_config {
	struct cpu_pids target_pids;
	struct cpu_pids exclude_pids;
	// Globs. One that starts with '/' is matched against argument 0, others against its base
	// name.
	struct cpu_strings target_cmdlines;
	struct cpu_strings exclude_cmdlines;
	// `record -n`: argument 0's base name, comm, or the executable's base name.
	struct cpu_strings target_names;
	bool descendants;		   // Also admit the descendants of a target.
	uint32_t additional_cmdline_count; // Also admit the first so many other command lines.
	uint32_t process_shard_count;	   // Also admit one random class of pids modulo this.
};

// Whether the scope admits a program that is about to run under this name.
bool cpu_scope_admits_command(const struct cpu_scope_config *scope, pid_t pid,
			      const char *argument0);

// Whether one of the scope's targets is running now.
bool cpu_scope_names_running_process(const struct cpu_scope_config *scope);

struct cpu_config {
	struct cpu_event timebase;
	// The first of these three that is not 0 applies. Polling reads counters and takes no
	// stacks.
	uint32_t poll_period_ms;
	uint64_t period;
	uint64_t frequency;
	enum cpu_clock clock;
	struct cpu_event *followers; // Counters that are read with each sample.
	size_t follower_count;

	bool callstacks; // False for counters only.
	enum cpu_unwind_mode user_frames;
	enum cpu_kernel_frames kernel_frames;
	struct cpu_scope_config scope;
	bool follow_children; // False keeps to the processes that were added, and their threads.

	uint32_t *target_cpus; // None means all.
	size_t target_cpu_count;
	struct cpu_strings cpuids; // Keep to the CPUs whose ARM id starts with one of these.
	bool ignore_open_failure;  // Leave out a CPU on which the events cannot be opened.

	uint32_t ring_pages;	   // For each CPU, a power of two. Default: all allowed, to 4 MiB.
	uint32_t read_period_ms;   // Default 100. A ring is also read when a quarter full.
	uint64_t max_queue_bytes;  // Samples are skipped above this backlog. Default 256 MiB.
	uint64_t max_engine_bytes; // Stop above this much anonymous memory and swap. Default none.
	uint32_t clear_period_ms;  // How often the unwinder's state is dropped. Default 300,000.
	uint32_t descriptor_timeout_ms; // The wait for a running process's files. Default 2,000.
};

// The defaults of `cairn record`: cpu-clock at 999 Hz, with DWARF stacks, kernel frames if allowed,
// and children. A Perfetto config defaults to 10 Hz and no stacks, which its reader has to set.
void cpu_config_init(struct cpu_config *config);
void cpu_config_copy(struct cpu_config *to, const struct cpu_config *from);
void cpu_config_deinit(struct cpu_config *config);

// Says which field cannot work, and why, by the field's name in PerfEventConfig.
struct error *cpu_config_check(const struct cpu_config *config);
