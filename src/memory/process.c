#include "base/clock.h"
#include "base/file.h"
#include "memory/pages.h"
#include "memory/private.h"

#include <fcntl.h>

// glibc gets its figures by walking all free blocks, with the arena locked.
#define MAX_WALKED_HEAP (256 * MIB)

struct memory_process *memory_process_create(struct memory_source *source, pid_t pid)
{
	struct memory_process *process = NEW(struct memory_process);
	process->source = source;
	process->pid = pid;
	process->followed_ns = monotonic_ns();
	process->references = 1;
	pthread_mutex_init(&process->lock, NULL);
	return process;
}

void memory_process_unref(struct memory_process *process)
{
	if (!process || --process->references)
		return;
	oom_group_deinit(&process->group);
	pthread_mutex_destroy(&process->lock);
	free(process);
}

void memory_process_release(struct memory_process *process)
{
	if (!process)
		return;
	pthread_mutex_lock(&process->lock);
	VEC_FREE(&process->facts.owners);
	process->facts = (struct client_facts){ 0 };
	pthread_mutex_unlock(&process->lock);
	memory_process_unref(process);
}

void memory_process_note_range(struct memory_process *process, uint64_t start, uint64_t size,
			       enum memory_owner owner)
{
	if (!process)
		return;
	LOCK_SCOPE(&process->lock);
	owner_map_set(&process->facts.owners, start, align_up(size, PAGE_BYTES), owner);
}

void memory_process_note_live(struct memory_process *process, uint64_t malloc_bytes,
			      uint64_t named_heap_bytes)
{
	if (!process)
		return;
	pthread_mutex_lock(&process->lock);
	process->facts.has_live |= malloc_bytes != 0;
	process->facts.malloc_live = malloc_bytes;
	process->facts.named_heaps_live = named_heap_bytes;
	pthread_mutex_unlock(&process->lock);
	if (process->awaits_ledger && atomic_exchange(&process->awaits_ledger, false)) {
		process->due_ns = 0;
		memory_source_wake_by(process->source, 0);
	}
}

bool memory_process_wants_allocator(struct memory_process *process)
{
	if (!process)
		return false;
	LOCK_SCOPE(&process->lock);
	struct client_facts *facts = &process->facts;
	// Only allocators that keep running totals know how much of theirs is resident.
	bool is_cheap = facts->allocator_resident ||
			(facts->has_split && facts->allocator_part <= MAX_WALKED_HEAP);
	if (facts->from_startup || !is_cheap)
		return false;
	uint64_t now = monotonic_ns();
	if (now - facts->allocator_asked_ns < NS_PER_S)
		return false;
	facts->allocator_asked_ns = now;
	return true;
}

void memory_process_note_allocator(struct memory_process *process, uint64_t in_use_bytes,
				   uint64_t resident_bytes)
{
	if (!process)
		return;
	LOCK_SCOPE(&process->lock);
	struct client_facts *facts = &process->facts;
	// Kept as the excess over the ledger, which goes on following changes between two figures.
	facts->has_unseen = in_use_bytes != 0;
	facts->unseen_bytes = in_use_bytes - MIN(in_use_bytes, facts->malloc_live);
	facts->allocator_resident = resident_bytes;
	facts->live_at_figures = facts->malloc_live;
}

void memory_process_write_counters(struct memory_process *process,
				   const struct memory_counters *counters)
{
	ProcessStats__Process entry = PROCESS_STATS__PROCESS__INIT;
	PB_SET(&entry, pid, process->pid);
	PB_SET(&entry, vm_size_kb, counters->virtual / KIB);
	PB_SET(&entry, vm_rss_kb, memory_counters_resident(counters) / KIB);
	PB_SET(&entry, rss_anon_kb, counters->anonymous / KIB);
	PB_SET(&entry, rss_file_kb, counters->file / KIB);
	PB_SET(&entry, rss_shmem_kb, counters->shared / KIB);
	PB_SET(&entry, vm_swap_kb, counters->swapped / KIB);
	ProcessStats stats = PROCESS_STATS__INIT;
	stats.n_processes = 1;
	stats.processes = (ProcessStats__Process *[]){ &entry };
	Trace__Packet packet = packet_now();
	packet.process_stats = &stats;
	memory_source_write(process->source, &packet, false);
}

// The allocator's own figure, brought up to date with the blocks that were added since; or 0.
static uint64_t allocator_resident_now(const struct client_facts *facts)
{
	if (facts->from_startup || !facts->allocator_resident)
		return 0;
	return facts->allocator_resident + facts->malloc_live -
	       MIN(facts->malloc_live, facts->live_at_figures);
}

// Copies what a reading needs, so that the heap source never waits for one.
static bool copy_facts(struct memory_process *process, struct split_input *input,
		       MemorySplit *split)
{
	LOCK_SCOPE(&process->lock);
	const struct client_facts *facts = &process->facts;
	if (!facts->connected)
		return false;
	*input = (struct split_input){
		.pid = process->pid,
		.mem_fd = fcntl(facts->mem_fd, F_DUPFD_CLOEXEC, 3),
		.allocator_resident = allocator_resident_now(facts),
	};
	VEC_EACH(range, &facts->owners)
		VEC_PUSH(&input->owners, *range);
	PB_SET(split, pid, process->pid);
	PB_SET_NONZERO(split, from_startup, facts->from_startup);
	PB_SET_NONZERO(split, named_heaps_live, facts->named_heaps_live);
	if (facts->has_live)
		PB_SET(split, malloc_live, facts->malloc_live);
	if (facts->has_unseen && !facts->from_startup)
		PB_SET(split, allocator_in_use, facts->malloc_live + facts->unseen_bytes);
	return true;
}

void memory_process_write_split(struct memory_process *process)
{
	struct split_input input;
	MemorySplit split = MEMORY_SPLIT__INIT;
	Trace__Packet packet = packet_now();
	if (!copy_facts(process, &input, &split))
		return;
	bool was_read = memory_split_read(&input, &split);
	drop_fd(&input.mem_fd);
	VEC_FREE(&input.owners);
	if (!was_read)
		return;
	pthread_mutex_lock(&process->lock);
	process->facts.has_split = true;
	process->facts.allocator_part = split.allocator;
	pthread_mutex_unlock(&process->lock);

	MemoryPacket payload = MEMORY_PACKET__INIT;
	payload.split = &split;
	packet.cairn_memory = &payload;
	memory_source_write(process->source, &packet, true);
}

void memory_process_read_now(struct memory_process *process)
{
	struct memory_counters counters;
	if (!process || !memory_counters_read(process->pid, &counters))
		return;
	pthread_mutex_lock(&process->source->lock);
	process->resident = memory_counters_resident(&counters);
	pthread_mutex_unlock(&process->source->lock);
	memory_process_write_counters(process, &counters);
	memory_process_write_split(process);
}
