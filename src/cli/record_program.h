// The program that `record` has started: its signals, its end, and the end of its whole tree.
#pragma once

#include "base/loop.h"
#include "base/proc.h"
#include "recording/launch.h"

struct record_program {
	struct launch launch; // Its pid is 0 if no program was started.
	bool is_child;	      // False under --exec.
	bool running;
	int exit_status; // As a shell reports it.
	// Children that cairn was born with, such as the reader of `2> >(tee log)`. They may be
	// waiting for cairn to end.
	pid_list inherited_children;
	uint64_t earlier_cpu_ns;
};

struct error *record_program_launch(struct record_program *program,
				    const struct launch_request *request, bool beside);
void record_program_deinit(struct record_program *program);

// Passes the signal on, unless the program has had it as well.
void record_program_forward(const struct record_program *program,
			    const struct signalfd_siginfo *info);

// Collects one child that has ended: the program or an orphan. Returns 0 if there is none.
pid_t record_program_reap(struct record_program *program, int *wait_status);

// Whether any process of the tree is left. `children`, unless it is NULL, receives their roots.
bool record_program_tree_runs(const struct record_program *program, pid_list *children);

// Used by the processes that have ended and been waited for.
uint64_t record_program_cpu_ns(const struct record_program *program);
