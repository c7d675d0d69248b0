// Processes and threads. A pid may run several programs in turn, through exec or reuse. Heap dumps
// say which one they belong to; names, exits and CPU samples are matched to one by their time.
#include "base/file.h"
#include "report/loader.h"

#include <signal.h>

enum {
	TREE_PROCESSES = 1,
	TREE_THREADS
};
enum {
	PROCESS_PID = 1,
	PROCESS_ARGUMENTS = 3
};
enum {
	THREAD_TID = 1,
	THREAD_NAME,
	THREAD_PID,
	THREAD_FIELDS
};

#define COMM_LENGTH 15
#define PROCESS_ENTRIES 8

static uint64_t pair(uint32_t high, uint32_t low)
{
	return (uint64_t)high << 32 | low;
}

static struct profile_process unnamed_process(int32_t pid)
{
	return (struct profile_process){
		.pid = pid, .name = "", .command = "", .previous = PROFILE_NONE
	};
}

uint32_t loader_process(struct loader *loader, int32_t pid, uint64_t program)
{
	struct map_entry *entry = map_insert(&loader->process_by_program, pair(pid, program));
	if (!entry->value) {
		VEC_PUSH(&loader->profile->processes, unnamed_process(pid));
		entry->value = loader->profile->processes.count;
		stack_reader_spend(&loader->stacks, PROCESS_ENTRIES);
	}
	return entry->value - 1;
}

uint32_t loader_thread(struct loader *loader, uint32_t process, int32_t tid)
{
	struct map_entry *entry = map_insert(&loader->thread_by_id, pair(process, tid));
	if (!entry->value) {
		VEC_PUSH(&loader->profile->threads, (struct profile_thread){ process, tid, "" });
		entry->value = loader->profile->threads.count;
		stack_reader_spend(&loader->stacks, 1);
	}
	return entry->value - 1;
}

uint32_t loader_task(struct loader *loader, int32_t pid, int32_t tid)
{
	struct map_entry *entry = map_insert(&loader->task_by_id, pair(pid, tid));
	if (!entry->value) {
		VEC_PUSH(&loader->tasks, (struct task){ pid, tid, "" });
		entry->value = loader->tasks.count;
		stack_reader_spend(&loader->stacks, 1);
	}
	return entry->value - 1;
}

static const char *name_from_argument(struct loader *loader, struct field argument)
{
	CLEANUP(drop_free) char *name = program_name_of(loader_text(loader, &argument));
	return interner_get(&loader->stacks.strings, intern_text(&loader->stacks.strings, name));
}

static void load_process_name(struct loader *loader, const struct field *message, uint64_t time_ns)
{
	struct field first = fields_find(message, PROCESS_ARGUMENTS);
	if (!first.size)
		return;
	CLEANUP(buf_deinit) struct buf command = { 0 };
	FIELDS_EACH(field, message) {
		if (field.number != PROCESS_ARGUMENTS)
			continue;
		if (command.size)
			buf_putc(&command, ' ');
		buf_append(&command, field.bytes, field.size);
	}
	struct field text = { .bytes = (const uint8_t *)command.data, .size = command.size };
	VEC_PUSH(&loader->process_events,
		 (struct process_event){
			 .pid = (int32_t)fields_find(message, PROCESS_PID).value,
			 .time_ns = time_ns,
			 .order = loader->process_events.count,
			 .name = name_from_argument(loader, first),
			 .command = loader_text(loader, &text),
		 });
}

void load_process_tree(struct loader *loader, const struct field *message, uint64_t time_ns)
{
	FIELDS_EACH(field, message) {
		struct field thread[THREAD_FIELDS];
		if (!stack_reader_spend(&loader->stacks, 2))
			return;
		if (field.number == TREE_PROCESSES) {
			load_process_name(loader, &field, time_ns);
		} else if (field.number == TREE_THREADS &&
			   fields_collect(&field, thread, THREAD_FIELDS) &&
			   thread[THREAD_NAME].size) {
			uint32_t task = loader_task(loader, (int32_t)thread[THREAD_PID].value,
						    (int32_t)thread[THREAD_TID].value);
			loader->tasks.items[task].name = loader_text(loader, &thread[THREAD_NAME]);
		}
	}
}

static struct profile_process *span_details(struct loader *loader, struct program_span *span)
{
	return span->process == PROFILE_NONE ? &span->details
					     : &loader->profile->processes.items[span->process];
}

static int compare_spans(const void *left, const void *right)
{
	const struct program_span *a = left, *b = right;
	if (a->pid != b->pid)
		return COMPARE(a->pid, b->pid);
	return a->start_ns != b->start_ns ? COMPARE(a->start_ns, b->start_ns)
					  : COMPARE(a->process, b->process);
}

static int compare_events(const void *left, const void *right)
{
	const struct process_event *a = left, *b = right;
	if (a->pid != b->pid)
		return COMPARE(a->pid, b->pid);
	return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns)
					: COMPARE(a->order, b->order);
}

// The kernel keeps only the start of a name.
static bool same_program(const char *known, const char *name)
{
	return !*known || !strncmp(known, name, COMM_LENGTH);
}

static void apply_name(struct profile_process *process, const struct process_event *event)
{
	if (strlen(event->command) >= strlen(process->command) ||
	    !same_program(process->name, event->name)) {
		process->name = event->name;
		process->command = event->command;
	}
}

// `next` is the pid's next program with a heap, or NULL.
static void apply_event(struct loader *loader, const struct process_event *event,
			struct program_span *next)
{
	struct profile_process *current = NULL;
	if (loader->spans.count && VEC_LAST(&loader->spans).pid == event->pid)
		current = span_details(loader, &VEC_LAST(&loader->spans));
	if (!event->name) {
		if (current && current->end != PROCESS_OOM_KILLED) {
			current->end = event->end;
			current->status = event->status;
			current->end_ns = event->time_ns;
		}
		return;
	}
	// While a heap lives on, a new name is only a new title.
	bool has_live_heap = current && event->time_ns < current->end_ns;
	bool may_go_on = current && (has_live_heap || current->end == PROCESS_RUNNING);
	if (next && !(may_go_on && same_program(current->name, event->name)) &&
	    same_program(span_details(loader, next)->name, event->name)) {
		next->start_ns = event->time_ns;
		apply_name(span_details(loader, next), event);
	} else if (has_live_heap || (current && same_program(current->name, event->name))) {
		if (same_program(current->name, event->name) || !next)
			apply_name(current, event);
	} else {
		struct program_span span = { event->pid, event->time_ns, PROFILE_NONE,
					     unnamed_process(event->pid) };
		span.details.start_ns = event->time_ns;
		apply_name(&span.details, event);
		VEC_PUSH(&loader->spans, span);
	}
}

static void build_spans(struct loader *loader)
{
	CLEANUP(drop_vec) VEC(struct program_span) with_heap = { 0 };
	VEC_EACH(process, &loader->profile->processes)
		VEC_PUSH(&with_heap, (struct program_span){ .pid = process->pid,
							    .start_ns = process->start_ns,
							    .process = with_heap.count });
	VEC_SORT(&with_heap, compare_spans);
	VEC_SORT(&loader->process_events, compare_events);
	size_t next = 0;
	VEC_EACH(event, &loader->process_events) {
		struct program_span now = { .pid = event->pid,
					    .start_ns = event->time_ns,
					    .process = PROFILE_NONE };
		while (next < with_heap.count && compare_spans(&with_heap.items[next], &now) < 0)
			VEC_PUSH(&loader->spans, with_heap.items[next++]);
		bool has_next = next < with_heap.count && with_heap.items[next].pid == event->pid;
		apply_event(loader, event, has_next ? &with_heap.items[next] : NULL);
	}
	while (next < with_heap.count)
		VEC_PUSH(&loader->spans, with_heap.items[next++]);
}

// The last span of the pid that starts by that time, else its first, else NULL.
static struct program_span *find_span(struct loader *loader, int32_t pid, uint64_t time_ns)
{
	struct program_span *spans = loader->spans.items;
	size_t low = 0, high = loader->spans.count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (spans[middle].pid < pid ||
		    (spans[middle].pid == pid && spans[middle].start_ns <= time_ns))
			low = middle + 1;
		else
			high = middle;
	}
	if (low && spans[low - 1].pid == pid)
		return &spans[low - 1];
	return low < loader->spans.count && spans[low].pid == pid ? &spans[low] : NULL;
}

uint32_t loader_process_at(struct loader *loader, int32_t pid, uint64_t time_ns)
{
	struct program_span *span = find_span(loader, pid, time_ns);
	if (!span)
		return loader_process(loader, pid, 0);
	if (span->process == PROFILE_NONE) {
		span->process = loader->profile->processes.count;
		VEC_PUSH(&loader->profile->processes, span->details);
	}
	return span->process;
}

static void link_execs(struct loader *loader)
{
	uint32_t previous = PROFILE_NONE;
	for (size_t i = 0; i < loader->spans.count; i++) {
		struct program_span *span = &loader->spans.items[i];
		struct profile_process *process = span_details(loader, span);
		bool is_last = i + 1 == loader->spans.count || span[1].pid != span->pid;
		if (!is_last && process->end == PROCESS_RUNNING) {
			process->end = PROCESS_REPLACED;
			process->end_ns = span[1].start_ns;
		}
		process->previous = previous;
		if (is_last || process->end != PROCESS_REPLACED)
			previous = PROFILE_NONE;
		else if (span->process != PROFILE_NONE)
			previous = span->process;
	}
}

static const char *task_name(const struct loader *loader, int32_t pid, int32_t tid)
{
	const struct map_entry *entry = map_find(&loader->task_by_id, pair(pid, tid));
	return entry ? loader->tasks.items[entry->value - 1].name : "";
}

static void fill_in_names(struct loader *loader)
{
	struct profile *profile = loader->profile;
	struct interner *strings = &loader->stacks.strings;
	VEC_EACH(process, &profile->processes) {
		if (!*process->name)
			process->name = task_name(loader, process->pid, process->pid);
		if (!*process->name) {
			CLEANUP(drop_free) char *name = xasprintf("pid-%d", process->pid);
			process->name = interner_get(strings, intern_text(strings, name));
		}
	}
	VEC_EACH(thread, &profile->threads) {
		const struct profile_process *process = &profile->processes.items[thread->process];
		// The latest name of a main thread is that of the pid's last program.
		if (thread->tid != process->pid || process->end != PROCESS_REPLACED) {
			const char *name = task_name(loader, process->pid, thread->tid);
			thread->name = *name ? name : thread->name;
		}
		if (!*thread->name && thread->tid == process->pid)
			thread->name = process->name;
	}
}

static void place_memory_readings(struct loader *loader)
{
	struct memory_history *memory = &loader->profile->memory;
	memory_history_sort(memory);
	VEC_EACH(reading, &memory->readings)
		reading->process = loader_process_at(loader, reading->pid, reading->time_ns);
	VEC_EACH(kill, &memory->kills) {
		kill->process = loader_process_at(loader, kill->pid, kill->time_ns);
		struct profile_process *process = &loader->profile->processes.items[kill->process];
		if (process->end != PROCESS_OOM_KILLED)
			process->end = kill->out_of_memory ? PROCESS_OOM_KILLED : PROCESS_SIGNALED;
		process->status = SIGKILL;
		process->end_ns = MAX(process->end_ns, kill->time_ns);
	}
}

void load_processes_finish(struct loader *loader)
{
	build_spans(loader);
	VEC_EACH(sample, &loader->profile->cpu_samples) {
		const struct task *task = &loader->tasks.items[sample->thread];
		uint32_t process = loader_process_at(loader, task->pid, sample->time_ns);
		sample->thread = loader_thread(loader, process, task->tid);
	}
	place_memory_readings(loader);
	link_execs(loader);
	fill_in_names(loader);
}
