#include "heap/threads.h"

#include "base/proc.h"

#include <stdio.h>

enum {
	MAX_UNDUMPED_NAMES = 1 << 20,
	NAMES_PER_DUMP = 4096, // They all go in its first packet.
};

static void destroy_provisional(struct provisional *provisional)
{
	VEC_FREE(&provisional->unmapped.pieces);
	free(provisional);
}

void threads_deinit(struct threads *threads)
{
	MAP_EACH(entry, &threads->provisionals)
		destroy_provisional(entry->pointer);
	map_deinit(&threads->provisionals);
	map_deinit(&threads->engine_tids);
	VEC_FREE(&threads->undumped);
}

pid_t innermost_id(pid_t id)
{
	CLEANUP(buf_deinit) struct buf status = { 0 };
	const char *ids =
		proc_read(id, "status", &status) ? NULL : proc_find_field(status.data, "NSpid");
	for (char *end; ids && *ids != '\n'; ids = end) {
		long number = strtol(ids, &end, 10);
		if (end == ids)
			break;
		id = (pid_t)number;
	}
	return id;
}

// /proc lists the newest threads last, and each search maps all that it passes.
static void find_engine_tid(struct threads *threads, pid_t tid)
{
	CLEANUP(drop_vec) pid_list all = { 0 };
	proc_list_threads(threads->pid, &all);
	CLEANUP(map_deinit) struct map known = { 0 };
	MAP_EACH(entry, &threads->engine_tids)
		map_insert(&known, entry->value);
	while (all.count && !map_find(&threads->engine_tids, (uint64_t)tid)) {
		pid_t candidate = VEC_POP(&all);
		if (!map_find(&known, (uint64_t)candidate))
			map_insert(&threads->engine_tids, (uint64_t)innermost_id(candidate))
				->value = (uint64_t)candidate;
	}
}

pid_t threads_engine_tid(const struct threads *threads, pid_t tid)
{
	const struct map_entry *entry = map_find(&threads->engine_tids, (uint64_t)tid);
	return entry ? (pid_t)entry->value : tid;
}

static void read_name(pid_t pid, struct thread_name *thread)
{
	char path[32];
	snprintf(path, sizeof(path), "task/%d/comm", thread->tid);
	CLEANUP(buf_deinit) struct buf comm = { 0 };
	if (!proc_read(pid, path, &comm) && comm.size)
		memcpy(thread->name, comm.data, MIN(comm.size, sizeof(thread->name)) - 1);
}

void threads_note(struct threads *threads, pid_t tid, const char *name)
{
	if (threads->undumped.count == MAX_UNDUMPED_NAMES)
		return;
	if (threads->in_namespace && !map_find(&threads->engine_tids, (uint64_t)tid))
		find_engine_tid(threads, tid);
	struct thread_name thread = {
		.tid = threads_engine_tid(threads, tid),
		.is_engine_tid =
			!threads->in_namespace || map_find(&threads->engine_tids, (uint64_t)tid),
	};
	snprintf(thread.name, sizeof(thread.name), "%s", name);
	if (!name[0] && thread.is_engine_tid)
		read_name(threads->pid, &thread);
	if (thread.name[0])
		VEC_PUSH(&threads->undumped, thread);
}

void threads_fill_dump(struct threads *threads, struct dump *dump)
{
	thread_name_list *undumped = &threads->undumped;
	size_t count = MIN(undumped->count, NAMES_PER_DUMP);
	for (size_t i = 0; i < count; i++)
		VEC_PUSH(&dump->threads, undumped->items[i]);
	undumped->count -= count;
	if (undumped->count)
		memmove(undumped->items, undumped->items + count,
			undumped->count * sizeof(struct thread_name));
	if (threads->in_namespace)
		VEC_EACH(row, &dump->rows)
			row->changes.tid = threads_engine_tid(threads, row->changes.tid);
}

struct provisional *threads_provisional(struct threads *threads, pid_t tid)
{
	struct provisional *provisional = map_get_pointer(&threads->provisionals, (uint64_t)tid);
	if (UNLIKELY(!provisional)) {
		provisional = NEW(struct provisional);
		map_insert(&threads->provisionals, (uint64_t)tid)->pointer = provisional;
	}
	provisional->recent = true;
	return provisional;
}

static void forget_ended_threads(struct threads *threads)
{
	CLEANUP(drop_vec) pid_list all = { 0 };
	proc_list_threads(threads->pid, &all);
	if (threads->engine_tids.count < 2 * all.count + NAMES_PER_DUMP)
		return;
	CLEANUP(map_deinit) struct map alive = { 0 };
	VEC_EACH(tid, &all)
		map_insert(&alive, (uint64_t)*tid);
	struct map kept = { 0 };
	MAP_EACH(entry, &threads->engine_tids)
		if (map_find(&alive, entry->value))
			map_insert(&kept, entry->key)->value = entry->value;
	map_deinit(&threads->engine_tids);
	threads->engine_tids = kept;
}

void threads_sweep(struct threads *threads)
{
	struct map kept = { 0 };
	MAP_EACH(entry, &threads->provisionals) {
		struct provisional *provisional = entry->pointer;
		if (!provisional->recent) {
			destroy_provisional(provisional);
			continue;
		}
		provisional->recent = false;
		map_insert(&kept, entry->key)->pointer = provisional;
	}
	map_deinit(&threads->provisionals);
	threads->provisionals = kept;
	if (threads->in_namespace)
		forget_ended_threads(threads);
}

size_t threads_memory_bytes(const struct threads *threads)
{
	return threads->provisionals.count * sizeof(struct provisional) +
	       (threads->provisionals.capacity + threads->engine_tids.capacity) *
		       sizeof(struct map_entry) +
	       threads->undumped.capacity * sizeof(struct thread_name);
}
