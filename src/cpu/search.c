#include "cpu/search.h"

#include "base/proc.h"
#include "cpu/scope.h"

#include <unistd.h>

// A young process may yet call exec, so it is looked at in each round. An old one, in one of so
// many.
#define ROUNDS_PER_LOOK 10

struct candidate {
	uint64_t first_round, last_round; // In which it was listed.
	uint64_t followed_round;	  // 0 unless it has events.
	bool is_target;
	bool was_refused;
};

struct cpu_search {
	struct cpu_scope scope;
	struct map candidates;
	uint64_t round;
};

struct cpu_search *cpu_search_create(const struct cpu_plan *plan)
{
	struct cpu_search *search = NEW(struct cpu_search);
	cpu_scope_init(&search->scope, plan->config, plan->chosen_shard);
	return search;
}

void cpu_search_destroy(struct cpu_search *search)
{
	if (!search)
		return;
	MAP_EACH(entry, &search->candidates)
		free(entry->pointer);
	map_deinit(&search->candidates);
	cpu_scope_deinit(&search->scope);
	free(search);
}

static void look_at(struct cpu_search *search, pid_t pid, struct candidate *candidate,
		    cpu_search_callback *follow, void *context)
{
	CLEANUP(cpu_identity_deinit) struct cpu_identity identity = { 0 };
	if (!cpu_identity_read(pid, &identity) || identity.is_kernel_thread)
		return;
	const struct candidate *parent =
		map_get_pointer(&search->candidates, (uint32_t)identity.parent);
	// A whole round has passed since the parent got its events, so the child was born after.
	if (parent && parent->followed_round &&
	    candidate->first_round > parent->followed_round + 1) {
		candidate->followed_round = parent->followed_round;
		return;
	}
	enum cpu_verdict verdict =
		cpu_scope_judge(&search->scope, &identity, parent && parent->is_target);
	candidate->is_target = verdict == CPU_TARGETED;
	// Which command lines come first is for their samples to decide.
	if (verdict == CPU_REJECTED && !search->scope.config->additional_cmdline_count)
		return;
	if (follow(context, pid))
		candidate->followed_round = search->round;
	else
		candidate->was_refused = true;
}

static void forget_ended(struct cpu_search *search)
{
	CLEANUP(drop_vec) VEC(struct map_entry) ended = { 0 };
	MAP_EACH(entry, &search->candidates) {
		if (((const struct candidate *)entry->pointer)->last_round != search->round)
			VEC_PUSH(&ended, *entry);
	}
	VEC_EACH(entry, &ended) {
		free(entry->pointer);
		map_remove(&search->candidates, entry->key);
	}
}

void cpu_search_run(struct cpu_search *search, cpu_search_callback *follow, void *context)
{
	CLEANUP(drop_vec) pid_list pids = { 0 };
	if (proc_list_processes(&pids))
		return;
	uint64_t round = ++search->round;
	pid_t own_pid = getpid();
	VEC_EACH(pid, &pids) {
		struct map_entry *entry = map_insert(&search->candidates, (uint32_t)*pid);
		if (!entry->pointer)
			entry->pointer = NEW(struct candidate);
		struct candidate *candidate = entry->pointer;
		candidate->first_round = candidate->first_round ?: round;
		candidate->last_round = round;
		// What was there from the start gets a second look, for children listed before
		// parents.
		uint64_t youth = candidate->first_round == 1 ? 2 : ROUNDS_PER_LOOK;
		bool is_due = round - candidate->first_round < youth ||
			      (round + (uint64_t)*pid) % ROUNDS_PER_LOOK == 0;
		if (is_due && !candidate->followed_round && !candidate->was_refused &&
		    *pid != own_pid)
			look_at(search, *pid, candidate, follow, context);
	}
	forget_ended(search);
}
