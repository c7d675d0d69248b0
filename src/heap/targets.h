// Which processes one session wants. Not synchronised: the service's lock guards it.
#pragma once

#include "base/map.h"
#include "base/proc.h"
#include "heap/config.h"
#include "wire/wanted.h"

// A set of processes. A start time tells each from a later one with its pid.
struct process_set {
	struct map start_ticks; // By pid.
	size_t prune_at;
};

struct targets {
	const struct heap_config *config;
	struct process_set listed;   // By pid, in the config or later.
	struct process_set admitted; // Those that were, outside a started tree.
	// Rejected or cut short. They are not woken again, though a new program in them may start.
	struct process_set settled;
};

// A process that has said hello, or might.
struct candidate {
	pid_t pid;
	struct proc_stat stat;
	enum hello_reason reason;
	const struct heap_listener *listener; // NULL unless it came by a private one.
	bool is_forked_from_target;
};

void targets_init(struct targets *targets, const struct heap_config *config);
void targets_deinit(struct targets *targets);

void process_set_add(struct process_set *set, pid_t pid, uint64_t start_ticks);
bool process_set_has(const struct process_set *set, pid_t pid, uint64_t start_ticks);

void targets_add_pid(struct targets *targets, pid_t pid);

bool targets_in_started_tree(const struct targets *targets, const struct candidate *candidate);
bool targets_want(const struct targets *targets, const struct candidate *candidate);

// Whether a forked child of a target could be a target too.
bool targets_want_forks(const struct targets *targets);

// Adds what dormant clients need to know. The slot may ask for more than is wanted.
void targets_fill_slot(const struct targets *targets, struct wanted_slot *slot);
