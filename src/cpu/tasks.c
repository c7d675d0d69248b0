#include "cpu/tasks.h"

#include "base/clock.h"
#include "cpu/opener.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>

// A thread is still sampled in the kernel after its exit record.
#define LINGER_NS (250 * NS_PER_MS)

void cpu_tasks_init(struct cpu_tasks *tasks, const struct cpu_plan *plan, struct notes *notes)
{
	*tasks = (struct cpu_tasks){ .plan = plan, .notes = notes };
	cpu_scope_init(&tasks->scope, plan->config, plan->chosen_shard);
}

static void abandon_opener(struct cpu_tasks *tasks, struct cpu_process *process)
{
	if (process->opener)
		VEC_PUSH(&tasks->abandoned, take_ptr(&process->opener));
}

static void drop_space(struct space *space)
{
	if (space)
		space_destroy(space);
}

// A process lasts as long as one of its threads.
static void destroy_thread(struct cpu_tasks *tasks, struct cpu_thread *thread)
{
	struct cpu_process *process = thread->process;
	VEC_FREE(&thread->streams);
	free(thread);
	if (--process->thread_count)
		return;
	uint32_t pid = (uint32_t)process->identity.pid;
	if (map_get_pointer(&tasks->processes, pid) == process)
		map_remove(&tasks->processes, pid);
	abandon_opener(tasks, process);
	drop_space(process->space);
	cpu_identity_deinit(&process->identity);
	free(process);
}

void cpu_tasks_deinit(struct cpu_tasks *tasks)
{
	MAP_EACH(entry, &tasks->threads)
		destroy_thread(tasks, entry->pointer);
	VEC_EACH(opener, &tasks->abandoned)
		drop_space(cpu_opener_finish(*opener));
	VEC_FREE(&tasks->abandoned);
	map_deinit(&tasks->threads);
	map_deinit(&tasks->processes);
	cpu_scope_deinit(&tasks->scope);
}

// Both of these replace whatever had the id before.
static struct cpu_thread *add_thread(struct cpu_tasks *tasks, struct cpu_process *process,
				     pid_t tid)
{
	struct cpu_thread *thread = NEW(struct cpu_thread);
	thread->tid = tid;
	thread->process = process;
	process->thread_count++;
	struct map_entry *entry = map_insert(&tasks->threads, (uint32_t)tid);
	if (entry->pointer)
		destroy_thread(tasks, entry->pointer);
	entry->pointer = thread;
	return thread;
}

static struct cpu_process *add_process(struct cpu_tasks *tasks, pid_t pid)
{
	struct cpu_process *process = NEW(struct cpu_process);
	process->identity.pid = pid;
	process->changed_at = tasks->now;
	map_insert(&tasks->processes, (uint32_t)pid)->pointer = process;
	add_thread(tasks, process, pid);
	return process;
}

struct cpu_process *cpu_tasks_process(struct cpu_tasks *tasks, pid_t pid)
{
	return map_get_pointer(&tasks->processes, (uint32_t)pid) ?: add_process(tasks, pid);
}

struct cpu_thread *cpu_tasks_thread(struct cpu_tasks *tasks, pid_t pid, pid_t tid)
{
	struct cpu_process *process = cpu_tasks_process(tasks, pid);
	struct cpu_thread *thread = map_get_pointer(&tasks->threads, (uint32_t)tid);
	return thread && thread->process == process ? thread : add_thread(tasks, process, tid);
}

static bool needs_spaces(const struct cpu_tasks *tasks)
{
	return tasks->plan->user_frames != CPU_UNWIND_SKIP;
}

static struct space *space_of(struct cpu_process *process)
{
	if (!process->space)
		process->space = cpu_space_create(process->identity.pid);
	return process->space;
}

// The child is described before it is listed, as its pid may push out the parent's last thread.
static struct cpu_process describe_child(struct cpu_tasks *tasks, struct cpu_process *parent,
					 pid_t pid)
{
	// Now is the last chance to learn what the child was like before an exec.
	bool in_scope = cpu_process_in_scope(tasks, parent);
	if (in_scope && needs_spaces(tasks))
		cpu_process_open(tasks, parent);

	const struct cpu_identity *from = &parent->identity;
	struct cpu_process child = {
		.identity = { .pid = pid,
			      .parent = from->pid,
			      .executable = from->executable ? xstrdup(from->executable) : NULL,
			      .is_kernel_thread = from->is_kernel_thread },
		.descends_from_target =
			parent->descends_from_target || parent->verdict == CPU_TARGETED,
		.changed_at = tasks->now,
		.parent_is_known = true,
		.maps = parent->maps == CPU_MAPS_KNOWN ? CPU_MAPS_KNOWN : CPU_MAPS_UNKNOWN,
		.maps_read_at = parent->maps_read_at,
		.thread_count = 1,
	};
	buf_append(&child.identity.cmdline, from->cmdline.data, from->cmdline.size);
	if (needs_spaces(tasks) && !from->is_kernel_thread)
		child.space = space_fork(space_of(parent), pid);
	return child;
}

static void apply_fork(struct cpu_tasks *tasks, const struct perf_record *record)
{
	pid_t pid = record->task.pid, tid = record->task.tid;
	if (pid <= 0 || record->task.parent_pid <= 0)
		return;
	struct cpu_thread *creator =
		cpu_tasks_thread(tasks, record->task.parent_pid, record->task.parent_tid);
	char comm[CPU_COMM_BYTES];
	memcpy(comm, creator->comm, sizeof(comm));
	if (pid == tid) {
		struct cpu_process child = describe_child(tasks, creator->process, pid);
		memcpy(child.identity.comm, comm, sizeof(comm));
		*add_process(tasks, pid) = child;
	}
	struct cpu_thread *thread = add_thread(tasks, cpu_tasks_process(tasks, pid), tid);
	memcpy(thread->comm, comm, sizeof(comm));
}

static void apply_exec(struct cpu_tasks *tasks, struct cpu_process *process)
{
	process->descends_from_target |= process->verdict == CPU_TARGETED;
	process->identity.cmdline.size = 0;
	process->identity.is_kernel_thread = false;
	free(take_ptr(&process->identity.executable));
	abandon_opener(tasks, process);
	if (needs_spaces(tasks))
		space_exec(space_of(process));
	process->maps = CPU_MAPS_KNOWN;
	process->maps_read_at = tasks->now;
	process->in_exec = true;
}

static void apply_comm(struct cpu_tasks *tasks, const struct perf_record *record)
{
	struct cpu_thread *thread = cpu_tasks_thread(tasks, record->comm.pid, record->comm.tid);
	struct cpu_process *process = thread->process;
	snprintf(thread->comm, sizeof(thread->comm), "%s", record->comm.name);
	thread->ended_at = 0; // A thread that calls exec takes over the ended leader's id.
	if (record->misc & PERF_RECORD_MISC_COMM_EXEC)
		apply_exec(tasks, process);
	if (record->comm.pid == record->comm.tid) {
		memcpy(process->identity.comm, thread->comm, sizeof(thread->comm));
		process->identified_at = 0;
		process->changed_at = tasks->now;
		process->verdict = CPU_UNJUDGED;
	}
	// A name that is in the trace already must not stay the last word.
	bool was_named = process->is_named;
	thread->is_named = false;
	process->is_named &= record->comm.pid != record->comm.tid;
	if (was_named && cpu_process_in_scope(tasks, process))
		cpu_process_name(tasks, process);
}

static void apply_mmap(struct cpu_tasks *tasks, const struct perf_record *record)
{
	struct cpu_process *process = cpu_tasks_process(tasks, record->origin.pid);
	// The kernel maps the program before its interpreter.
	if (process->in_exec && !process->identity.executable && record->mmap.inode)
		process->identity.executable = xstrdup(record->mmap.path);
	if (process->maps == CPU_MAPS_KNOWN && process->space)
		space_map(process->space, &record->mmap);
}

void cpu_tasks_apply(struct cpu_tasks *tasks, const struct perf_record *record)
{
	if (record->type == PERF_RECORD_MMAP2) {
		apply_mmap(tasks, record);
	} else if (record->type == PERF_RECORD_COMM && record->comm.pid > 0) {
		apply_comm(tasks, record);
	} else if (record->type == PERF_RECORD_FORK) {
		apply_fork(tasks, record);
	} else if (record->type == PERF_RECORD_EXIT) {
		struct cpu_thread *thread =
			map_get_pointer(&tasks->threads, (uint32_t)record->task.tid);
		if (thread)
			thread->ended_at = tasks->now;
	}
}

static void reap_openers(struct cpu_tasks *tasks)
{
	for (size_t i = tasks->abandoned.count; i--;) {
		if (!cpu_opener_wait(tasks->abandoned.items[i], 0))
			continue;
		drop_space(cpu_opener_finish(tasks->abandoned.items[i]));
		VEC_SWAP_REMOVE(&tasks->abandoned, i);
	}
}

void cpu_tasks_sweep(struct cpu_tasks *tasks, bool ask_kernel)
{
	CLEANUP(drop_vec) VEC(struct cpu_thread *) ended = { 0 };
	MAP_EACH(entry, &tasks->threads) {
		struct cpu_thread *thread = entry->pointer;
		if (thread->ended_at && thread->ended_at + LINGER_NS < tasks->now)
			VEC_PUSH(&ended, thread);
		// Its last samples may still be in the queue, so it ends at the true time.
		else if (!thread->ended_at && ask_kernel &&
			 tgkill(thread->process->identity.pid, thread->tid, 0) && errno == ESRCH)
			thread->ended_at = clock_ns(tasks->plan->clock);
	}
	VEC_EACH(thread, &ended) {
		map_remove(&tasks->threads, (uint32_t)(*thread)->tid);
		destroy_thread(tasks, *thread);
	}
	reap_openers(tasks);
}
