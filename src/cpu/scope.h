// Decides which processes' samples are kept. For one thread at a time.
#pragma once

#include "base/buf.h"
#include "base/intern.h"
#include "cpu/config.h"

#define CPU_COMM_BYTES 16

// What a process is called. A zeroed one is empty.
struct cpu_identity {
	pid_t pid;
	pid_t parent;	    // 0 if unknown.
	struct buf cmdline; // Arguments, each ended by a NUL. Empty if unknown.
	char *executable;   // NULL if unknown.
	char comm[CPU_COMM_BYTES];
	bool is_kernel_thread;
};

void cpu_identity_deinit(struct cpu_identity *identity);

// Fills an empty identity from /proc. Returns false if the process has gone.
bool cpu_identity_read(pid_t pid, struct cpu_identity *identity);

// Argument 0 or, if that is unknown, the best guess at it.
const char *cpu_identity_argument0(struct cpu_identity *identity);

enum cpu_verdict {
	CPU_UNJUDGED,
	CPU_REJECTED,
	CPU_ADMITTED,
	CPU_TARGETED, // Admitted by name or pid, or as a descendant of such a process.
};

struct cpu_scope {
	const struct cpu_scope_config *config;
	uint32_t chosen_shard;
	bool kernel_threads;	    // Whether they may be admitted at all.
	struct interner additional; // The command lines admitted by additional_cmdline_count.
};

void cpu_scope_init(struct cpu_scope *scope, const struct cpu_config *config, uint32_t shard);
void cpu_scope_deinit(struct cpu_scope *scope);

// Whether every process is admitted, kernel threads aside.
bool cpu_scope_is_open(const struct cpu_scope_config *config);

enum cpu_verdict cpu_scope_judge(struct cpu_scope *scope, struct cpu_identity *identity,
				 bool descends_from_target);
