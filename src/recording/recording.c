#include "recording/recording.h"

#include "base/log.h"
#include "cpu/timer_feed.h"
#include "image/names.h"
#include "memory/memory.h"
#include "recording/entry.h"
#include "trace/frames.h"
#include "wire/wanted.h"

#include <limits.h>
#include <malloc.h>

// A build may start the same static tool thousands of times. The trace keeps more of the notices.
enum {
	MAX_PRINTED_PER_KIND = 5,
	MAX_NOTICES_PER_KIND = 1000,
	NOTICE_KINDS = 8
};

struct heap_part {
	struct heap_session *session;
	struct entry *entry; // NULL unless running processes are named.
};

struct recording {
	struct loop *loop;
	struct heap_service *heap_service;
	struct recording_observer observer;
	struct sink *sink;
	struct frame_table *frames;
	struct notes *notes;
	struct memory_source *memory; // Started on first use.
	VEC(struct heap_part) heaps;
	VEC(struct cpu_source *) cpus;
	unsigned rounds_awaited;
	unsigned notices[NOTICE_KINDS];
	bool finishing;
};

struct recording *recording_create(const struct recording_options *options)
{
	char run_dir[PATH_MAX];
	if (wanted_run_dir(run_dir, sizeof(run_dir)))
		image_use_cache_folder(run_dir);
	struct recording *recording = NEW(struct recording);
	*recording = (struct recording){
		.loop = options->loop,
		.heap_service = options->heap_service,
		.observer = options->observer,
		.sink = options->sink,
		.frames = frame_table_create(options->sink,
					     (char *const *)options->skip_symbol_prefix.items,
					     options->skip_symbol_prefix.count),
		.notes = notes_create(options->sink),
	};
	return recording;
}

struct notes *recording_notes(struct recording *recording)
{
	return recording->notes;
}

struct heap_session *recording_heap_session(struct recording *recording)
{
	return recording->heaps.count ? recording->heaps.items[0].session : NULL;
}

static void give_notice(struct recording *recording, Trace__NoticeKind kind, pid_t pid,
			const struct error *problem, bool print)
{
	unsigned earlier = recording->notices[kind % NOTICE_KINDS]++;
	if (earlier < MAX_NOTICES_PER_KIND)
		notes_notice(recording->notes, kind, pid, problem->message, problem->hint);
	if (print && (!pid || earlier < MAX_PRINTED_PER_KIND))
		log_with_hints(kind == TRACE__NOTICE_KIND__INFO ? "" : "warning: ",
			       problem->message, problem->hint);
	else if (print && earlier == MAX_PRINTED_PER_KIND)
		log_warning("more of the same follow; the report counts them");
}

void recording_warn(struct recording *recording, Trace__NoticeKind kind, pid_t pid,
		    struct error *problem)
{
	give_notice(recording, kind, pid, problem, true);
	error_destroy(problem);
}

static void tell_refusal(struct recording *recording, pid_t pid, const struct error *why)
{
	const struct recording_observer *observer = &recording->observer;
	bool told = observer->refused && !recording->finishing &&
		    observer->refused(observer->context, pid, why);
	give_notice(recording, TRACE__NOTICE_KIND__NOT_FOLLOWED, pid, why, !told);
}

static void tell_guardrail(void *context)
{
	struct recording *recording = context;
	if (recording->observer.guardrail && !recording->finishing)
		recording->observer.guardrail(recording->observer.context);
}

static void on_heap_event(void *context, const struct heap_event *event)
{
	struct recording *recording = context;
	if (event->kind == HEAP_EVENT_REJECTED)
		tell_refusal(recording, event->pid, event->problem);
	else if (event->problem)
		give_notice(recording,
			    event->kind == HEAP_EVENT_NOT_FOLLOWED
				    ? TRACE__NOTICE_KIND__NOT_FOLLOWED
				    : TRACE__NOTICE_KIND__WARNING,
			    event->pid, event->problem, true);
	if (event->kind == HEAP_EVENT_GUARDRAIL)
		tell_guardrail(recording);
	if (event->kind == HEAP_EVENT_INIT_EXITING && recording->observer.init_exiting)
		recording->observer.init_exiting(recording->observer.context);
	if (event->kind == HEAP_EVENT_CONNECTED && recording->observer.process &&
	    !recording->finishing)
		recording->observer.process(recording->observer.context, event->pid);
}

static void on_entry_refused(void *context, pid_t pid, struct error *why)
{
	tell_refusal(context, pid, why);
	error_destroy(why);
}

static void on_first_round_done(void *context)
{
	struct recording *recording = context;
	recording->rounds_awaited--;
}

static struct memory_source *memory_of(struct recording *recording)
{
	struct error *err =
		recording->memory ? NULL : memory_source_start(recording->sink, &recording->memory);
	if (err)
		recording_warn(recording, TRACE__NOTICE_KIND__WARNING, 0,
			       error_wrap(err, "resident memory is not recorded"));
	return recording->memory;
}

static void feed_timer_sample(void *source, const struct cpu_timer_sample *sample)
{
	cpu_source_feed(source, sample);
}

struct error *recording_add_heap(struct recording *recording, const struct heap_config *config,
				 enum recording_entry entry)
{
	struct heap_part part = { 0 };
	struct heap_output output = { .sink = recording->sink,
				      .frames = recording->frames,
				      .notes = recording->notes,
				      .memory = config->no_heaps ? NULL : memory_of(recording) };
	if (config->cpu_timer_period_ns) {
		output.cpu_sample = feed_timer_sample;
		output.cpu_context = VEC_LAST(&recording->cpus);
	}
	struct error *err = heap_session_start(recording->heap_service, config, output,
					       (struct heap_observer){ on_heap_event, recording },
					       &part.session);
	if (err)
		return err;
	if (config->pid_count || config->names.count || config->process_cmdline.count) {
		recording->rounds_awaited++;
		part.entry = entry_start(
			recording->loop, recording->heap_service, part.session, config, entry,
			(struct entry_callbacks){ on_entry_refused, on_first_round_done,
						  recording });
	}
	VEC_PUSH(&recording->heaps, part);
	return NULL;
}

bool recording_is_entering(const struct recording *recording)
{
	return recording->rounds_awaited > 0;
}

struct error *recording_add_cpu(struct recording *recording, const struct cpu_config *config,
				struct cpu_source **ret)
{
	struct cpu_output output = { .sink = recording->sink,
				     .frames = recording->frames,
				     .notes = recording->notes };
	struct cpu_callbacks callbacks = { .guardrail = tell_guardrail, .context = recording };
	struct error *err = cpu_source_create(config, recording->loop, output, callbacks, ret);
	if (!err)
		VEC_PUSH(&recording->cpus, *ret);
	return err;
}

void recording_drop_cpu(struct recording *recording, struct cpu_source *source)
{
	for (size_t i = recording->cpus.count; i--;)
		if (recording->cpus.items[i] == source)
			VEC_SWAP_REMOVE(&recording->cpus, i);
	cpu_source_destroy(source, NULL);
}

void recording_follow_memory(struct recording *recording, pid_t pid)
{
	memory_source_follow(memory_of(recording), pid);
}

void recording_note_exit(struct recording *recording, pid_t pid, int wait_status)
{
	notes_exit(recording->notes, pid, wait_status, false);
	if (wait_status >= 0)
		memory_source_note_exit(recording->memory, pid, wait_status);
}

void recording_dump(struct recording *recording)
{
	VEC_EACH(heap, &recording->heaps)
		heap_session_dump(heap->session, NULL);
}

void recording_clear_incremental_state(struct recording *recording)
{
	VEC_EACH(cpu, &recording->cpus)
		cpu_source_clear_incremental_state(*cpu);
}

void recording_flush(struct recording *recording, unsigned timeout_ms)
{
	VEC_EACH(heap, &recording->heaps)
		heap_session_flush(heap->session);
	VEC_EACH(cpu, &recording->cpus)
		cpu_source_flush(*cpu, timeout_ms);
	notes_flush(recording->notes);
}

struct recording_stats recording_stats(struct recording *recording)
{
	struct recording_stats stats = { .has_heap = recording->heaps.count,
					 .has_cpu = recording->cpus.count };
	if (stats.has_heap)
		heap_session_stats(recording->heaps.items[0].session, &stats.heap);
	if (stats.has_cpu)
		stats.cpu = cpu_source_stats(recording->cpus.items[0]);
	return stats;
}

void recording_finish(struct recording *recording, const char *reason, uint64_t cpu_time_ns)
{
	recording->finishing = true;
	// Heaps stop first, because their rings may still hold samples from the CPU timers.
	VEC_EACH(heap, &recording->heaps) {
		if (heap->entry)
			entry_destroy(heap->entry);
		heap_session_destroy(heap->session);
	}
	VEC_EACH(cpu, &recording->cpus)
		cpu_source_destroy(*cpu, NULL);
	if (recording->memory)
		memory_source_stop(recording->memory);
	frame_table_finish(recording->frames);
	notes_end(recording->notes, reason, cpu_time_ns);
	notes_destroy(recording->notes);
	image_release_unused();
	VEC_FREE(&recording->heaps);
	VEC_FREE(&recording->cpus);
	free(recording);
	malloc_trim(0);
}
