#include "heap/targets.h"

#include "heap/threads.h"

#include <stdio.h>
#include <unistd.h>

enum {
	MIN_PRUNED = 1024,
	MAX_ANCESTORS = 64,
};

// For a pid that was listed before it existed.
#define ANY_START UINT64_MAX

bool process_set_has(const struct process_set *set, pid_t pid, uint64_t start_ticks)
{
	const struct map_entry *entry = map_find(&set->start_ticks, (uint64_t)pid);
	return entry && (entry->value == start_ticks || entry->value == ANY_START);
}

static void prune(struct process_set *set)
{
	struct map alive = { 0 };
	MAP_EACH(entry, &set->start_ticks) {
		struct proc_stat stat;
		pid_t pid = (pid_t)entry->key;
		if (!proc_read_stat(pid, &stat) && process_set_has(set, pid, stat.start_ticks))
			map_insert(&alive, entry->key)->value = entry->value;
	}
	map_deinit(&set->start_ticks);
	*set = (struct process_set){ alive, 2 * alive.count };
}

void process_set_add(struct process_set *set, pid_t pid, uint64_t start_ticks)
{
	if (set->start_ticks.count >= MAX(set->prune_at, MIN_PRUNED))
		prune(set);
	map_insert(&set->start_ticks, (uint64_t)pid)->value = start_ticks;
}

void targets_add_pid(struct targets *targets, pid_t pid)
{
	struct proc_stat stat;
	if (pid > 0)
		process_set_add(&targets->listed, pid,
				proc_read_stat(pid, &stat) ? ANY_START : stat.start_ticks);
}

void targets_init(struct targets *targets, const struct heap_config *config)
{
	*targets = (struct targets){ .config = config };
	for (size_t i = 0; i < config->pid_count; i++)
		targets_add_pid(targets, config->pids[i]);
}

void targets_deinit(struct targets *targets)
{
	map_deinit(&targets->listed.start_ticks);
	map_deinit(&targets->admitted.start_ticks);
	map_deinit(&targets->settled.start_ticks);
}

bool targets_in_started_tree(const struct targets *targets, const struct candidate *candidate)
{
	return candidate->listener && candidate->listener == targets->config->started_tree;
}

static bool descends_from_target(const struct targets *targets, const struct candidate *candidate)
{
	pid_t pid = candidate->pid;
	struct proc_stat stat = candidate->stat;
	for (int depth = 0; depth < MAX_ANCESTORS; depth++) {
		if (process_set_has(&targets->listed, pid, stat.start_ticks) ||
		    process_set_has(&targets->admitted, pid, stat.start_ticks))
			return true;
		pid = stat.ppid;
		if (pid <= 0 || pid == getpid() || proc_read_stat(pid, &stat))
			break;
	}
	return false;
}

static bool selects(const struct targets *targets, const struct candidate *candidate)
{
	const struct heap_config *config = targets->config;
	return process_set_has(&targets->listed, candidate->pid, candidate->stat.start_ticks) ||
	       (config->follow_children && descends_from_target(targets, candidate)) ||
	       heap_config_matches_process(config, candidate->pid);
}

bool targets_want(const struct targets *targets, const struct candidate *candidate)
{
	const struct heap_config *config = targets->config;
	if (candidate->pid == getpid())
		return false;
	if (targets_in_started_tree(targets, candidate))
		return true;
	if (candidate->is_forked_from_target &&
	    (config->follow_children || config->disable_fork_teardown))
		return true;
	if (candidate->reason == HELLO_STARTUP || candidate->reason == HELLO_FORK)
		return !config->no_startup && selects(targets, candidate);
	uint64_t least_bytes = config->min_anonymous_memory_kb * KIB;
	return !config->no_running &&
	       !process_set_has(&targets->settled, candidate->pid, candidate->stat.start_ticks) &&
	       selects(targets, candidate) &&
	       (!least_bytes || proc_anonymous_bytes(candidate->pid) >= least_bytes);
}

bool targets_want_forks(const struct targets *targets)
{
	const struct heap_config *config = targets->config;
	bool by_name = config->all || config->names.count || config->process_cmdline.count;
	return config->started_tree || config->follow_children || config->disable_fork_teardown ||
	       (by_name && !config->no_startup);
}

static void add_name(struct wanted_slot *slot, const char *name)
{
	if (slot->name_count == WANTED_NAMES || strchr(name, '*'))
		slot->everyone = true;
	else
		snprintf(slot->names[slot->name_count++], WANTED_NAME_BYTES, "%s", name);
}

void targets_fill_slot(const struct targets *targets, struct wanted_slot *slot)
{
	const struct heap_config *config = targets->config;
	// A client cannot tell whether it descends from a target, so all have to ask.
	bool has_roots = targets->listed.start_ticks.count || config->names.count ||
			 config->process_cmdline.count;
	slot->everyone |= config->all || (config->follow_children && has_roots);
	MAP_EACH(entry, &targets->listed.start_ticks) {
		if (slot->pid_count == WANTED_PIDS)
			slot->everyone = true;
		else
			slot->pids[slot->pid_count++] = innermost_id((pid_t)entry->key);
	}
	for (size_t i = 0; i < config->names.count; i++)
		add_name(slot, config->names.items[i]);
	for (size_t i = 0; i < config->process_cmdline.count; i++) {
		const char *pattern = config->process_cmdline.items[i];
		CLEANUP(drop_free) char *name = heap_normalise_command(pattern);
		add_name(slot, strchr(pattern, '*') ? pattern : name);
	}
}
