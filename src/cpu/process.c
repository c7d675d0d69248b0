// Fills in from /proc what the kernel's records do not say about a process. /proc shows the
// present, which may be later than the record being handled, so it is believed only while comm
// agrees.
#include "base/clock.h"
#include "base/proc.h"
#include "cpu/opener.h"
#include "cpu/tasks.h"
#include "trace/notes.h"

#include <stdio.h>

#define DEFAULT_DESCRIPTOR_TIMEOUT_MS 2000
#define VERDICT_LIFETIME_NS NS_PER_S
#define MIN_MAPS_AGE_NS (100 * NS_PER_MS)
#define MAX_ANCESTORS 64

static void identify(struct cpu_tasks *tasks, struct cpu_process *process)
{
	struct cpu_identity *known = &process->identity;
	process->identified_at = tasks->now;
	CLEANUP(cpu_identity_deinit) struct cpu_identity present = { 0 };
	if (!cpu_identity_read(known->pid, &present))
		return;
	bool missed_records = tasks->lost_at > process->maps_read_at;
	if (known->comm[0] && strcmp(known->comm, present.comm) != 0 && !missed_records)
		return;
	// A process that is ending has no command line any more.
	if (known->comm[0] && !present.cmdline.size && !present.is_kernel_thread)
		return;
	struct cpu_identity old = *known;
	*known = present;
	present = old;
	if (old.parent)
		known->parent = old.parent;
}

static void judge(struct cpu_tasks *tasks, struct cpu_process *process)
{
	process->verdict =
		cpu_scope_judge(&tasks->scope, &process->identity, process->descends_from_target);
}

// For a process whose fork was not seen. Its ancestors are judged without being sampled, so they
// must not use up additional_cmdline_count.
static bool has_targeted_ancestor(const struct cpu_tasks *tasks, pid_t parent)
{
	CLEANUP(cpu_scope_deinit) struct cpu_scope scope;
	cpu_scope_init(&scope, tasks->plan->config, 0);
	for (int depth = 0; parent > 0 && depth < MAX_ANCESTORS; depth++) {
		CLEANUP(cpu_identity_deinit) struct cpu_identity ancestor = { 0 };
		if (!cpu_identity_read(parent, &ancestor))
			return false;
		if (cpu_scope_judge(&scope, &ancestor, false) == CPU_TARGETED)
			return true;
		parent = ancestor.parent;
	}
	return false;
}

bool cpu_process_in_scope(struct cpu_tasks *tasks, struct cpu_process *process)
{
	const struct cpu_plan *plan = tasks->plan;
	if (plan->reach == CPU_REACH_TIMERS)
		return true;
	if (plan->reach == CPU_REACH_TASKS && !plan->config->follow_children && !process->was_added)
		return false;
	if (plan->reach != CPU_REACH_MACHINE && cpu_scope_is_open(tasks->scope.config))
		return true;
	if (process->verdict == CPU_UNJUDGED ||
	    (process->verdict == CPU_REJECTED &&
	     process->identified_at + VERDICT_LIFETIME_NS <= tasks->now)) {
		identify(tasks, process);
		if (tasks->scope.config->descendants && !process->parent_is_known)
			process->descends_from_target |=
				has_targeted_ancestor(tasks, process->identity.parent);
		process->parent_is_known = true;
		judge(tasks, process);
	}
	return process->verdict != CPU_REJECTED;
}

static bool runs_another_program(const struct cpu_identity *known)
{
	struct proc_stat stat;
	return known->comm[0] && !proc_read_stat(known->pid, &stat) &&
	       strncmp(known->comm, stat.comm, CPU_COMM_BYTES - 1) != 0;
}

static void read_maps_again(struct cpu_tasks *tasks, struct cpu_process *process)
{
	// If the change of name is still in the queue, so are the samples of the old program.
	bool is_ahead = runs_another_program(&process->identity);
	if (is_ahead && !process->doubted_maps_at)
		process->doubted_maps_at = clock_ns(tasks->plan->clock);
	if (is_ahead && tasks->now < process->doubted_maps_at)
		return;
	process->doubted_maps_at = 0;
	error_destroy(space_read_maps(process->space));
	process->maps_read_at = clock_ns(tasks->plan->clock);
}

static void open_first_time(struct cpu_tasks *tasks, struct cpu_process *process)
{
	bool is_late = process->opener;
	uint64_t timeout_ms =
		tasks->plan->config->descriptor_timeout_ms ?: DEFAULT_DESCRIPTOR_TIMEOUT_MS;
	if (!is_late)
		process->opener = cpu_opener_start(process->identity.pid);
	if (!cpu_opener_wait(process->opener, is_late ? 0 : timeout_ms * NS_PER_MS))
		return;
	struct space *space = cpu_opener_finish(take_ptr(&process->opener));
	process->maps = space ? CPU_MAPS_KNOWN : CPU_MAPS_UNREADABLE;
	if (!space)
		return;
	if (process->space)
		space_destroy(process->space);
	process->space = space;
	process->maps_read_at = tasks->now;
	// The mmap records that came meanwhile were passed over.
	if (is_late)
		read_maps_again(tasks, process);
}

bool cpu_process_open(struct cpu_tasks *tasks, struct cpu_process *process)
{
	if (process->identity.is_kernel_thread)
		return false;
	if (process->maps == CPU_MAPS_UNKNOWN)
		open_first_time(tasks, process);
	if (process->maps != CPU_MAPS_KNOWN)
		return false;
	// What was lost may have been an mmap record. Losses come in bursts, hence the least age.
	if (tasks->lost_at > process->maps_read_at &&
	    tasks->now > process->maps_read_at + MIN_MAPS_AGE_NS)
		read_maps_again(tasks, process);
	return true;
}

void cpu_process_name(struct cpu_tasks *tasks, struct cpu_process *process)
{
	if (process->is_named)
		return;
	process->is_named = true;
	if (!process->identified_at)
		identify(tasks, process);
	struct cpu_identity *identity = &process->identity;
	const char *name = cpu_identity_argument0(identity);
	uint64_t age = clock_ns(tasks->plan->clock) - process->changed_at;
	if (name[0])
		notes_process_at(tasks->notes, boottime_ns() - age, identity->pid,
				 identity->parent ?: -1, (uid_t)-1, name,
				 identity->cmdline.size ?: strlen(name) + 1);
}

void cpu_thread_name(struct cpu_tasks *tasks, struct cpu_thread *thread)
{
	if (thread->is_named)
		return;
	thread->is_named = true;
	struct proc_stat stat;
	if (!thread->comm[0] && !proc_read_stat(thread->tid, &stat))
		snprintf(thread->comm, sizeof(thread->comm), "%.*s", CPU_COMM_BYTES - 1, stat.comm);
	if (thread->comm[0])
		notes_thread(tasks->notes, thread->process->identity.pid, thread->tid,
			     thread->comm);
}
