#include "heap/dump_writer.h"

#include "base/clock.h"
#include "base/thread.h"
#include "heap/dump_encoder.h"
#include "trace/metatrace.h"
#include "trace/notes.h"

#include <stdatomic.h>

#define BEHIND_BYTES (32 * MIB)
#define SWAMPED_BYTES (512 * MIB)
// The last dumps of a script's many short programs are cheaper to write together.
#define GATHERING_NS (50 * NS_PER_MS)
#define GATHERED_BYTES (256 * KIB)

struct heap_sequence {
	char *name;
	struct dump_encoder *encoder;
	bool unflushed;
};

struct dump_writer {
	struct heap_output output;
	bool at_max;
	pthread_t thread;
	VEC(struct heap_sequence) sequences; // The thread's own.
	atomic_size_t queued_bytes;

	pthread_mutex_t lock;
	pthread_cond_t has_work, has_written;
	struct dump *first, **last_link;
	uint64_t added, written;
	bool urgent; // Some of them are not to wait for more.
	bool finishing;
	VEC(char *) admitted_heaps;
};

static struct heap_sequence *sequence_for(struct dump_writer *writer, const char *name)
{
	VEC_EACH(sequence, &writer->sequences)
		if (!strcmp(sequence->name, name))
			return sequence;
	struct dump_encoder *encoder =
		dump_encoder_create(writer->output.sink, writer->output.frames, writer->at_max);
	VEC_PUSH(&writer->sequences, { .name = xstrdup(name), .encoder = encoder });
	return &VEC_LAST(&writer->sequences);
}

// Returns whether there were any.
static bool write_names(struct notes *notes, const struct dump *dump)
{
	const struct program_identity *program = &dump->program;
	if (dump->cmdline.size)
		notes_process(notes, program->pid, program->parent_pid ?: -1, program->uid,
			      dump->cmdline.data, dump->cmdline.size);
	VEC_EACH(thread, &dump->threads)
		if (thread->is_engine_tid)
			notes_thread(notes, program->pid, thread->tid, thread->name);
	return dump->cmdline.size || dump->threads.count;
}

// Returns how many dumps the list held.
static uint64_t write_dumps(struct dump_writer *writer, struct dump *list)
{
	METATRACE_SCOPE(METATRACE_HEAP_DUMP);
	uint64_t count = 0;
	bool named = false;
	for (struct dump *next; list; list = next, count++) {
		next = list->next;
		named |= write_names(writer->output.notes, list);
		struct heap_sequence *sequence = sequence_for(writer, list->heap_name);
		dump_encoder_write(sequence->encoder, list);
		sequence->unflushed = true;
		sink_reserve(writer->output.sink, -list->reserved_bytes);
		atomic_fetch_sub(&writer->queued_bytes, dump_memory_bytes(list));
		dump_destroy(list);
	}
	if (named)
		notes_flush(writer->output.notes);
	VEC_EACH(sequence, &writer->sequences) {
		if (sequence->unflushed)
			dump_encoder_flush(sequence->encoder);
		sequence->unflushed = false;
	}
	return count;
}

// Returns NULL when it is time to end.
static struct dump *await_dumps(struct dump_writer *writer, uint64_t just_written)
{
	LOCK_SCOPE(&writer->lock);
	writer->written += just_written;
	pthread_cond_broadcast(&writer->has_written);
	while (!writer->first && !writer->finishing)
		pthread_cond_wait(&writer->has_work, &writer->lock);
	if (!writer->urgent && !writer->finishing)
		cond_wait_ns(&writer->has_work, &writer->lock, GATHERING_NS);
	writer->urgent = false;
	writer->last_link = &writer->first;
	return take_ptr(&writer->first);
}

static void *run_writer(void *data)
{
	struct dump_writer *writer = data;
	uint64_t count = 0;
	for (struct dump *list; (list = await_dumps(writer, count));)
		count = write_dumps(writer, list);
	return NULL;
}

struct error *dump_writer_start(const struct heap_output *output, bool at_max,
				struct dump_writer **ret)
{
	struct dump_writer *writer = NEW(struct dump_writer);
	*writer = (struct dump_writer){
		.output = *output,
		.at_max = at_max,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.has_work = PTHREAD_COND_INITIALIZER,
		.has_written = PTHREAD_COND_INITIALIZER,
		.last_link = &writer->first,
	};
	struct error *err = thread_start(&writer->thread, "cairn-dumps", run_writer, writer);
	if (err)
		free(writer);
	else
		*ret = writer;
	return err;
}

void dump_writer_finish(struct dump_writer *writer)
{
	pthread_mutex_lock(&writer->lock);
	writer->finishing = true;
	pthread_cond_signal(&writer->has_work);
	pthread_mutex_unlock(&writer->lock);
	pthread_join(writer->thread, NULL);
	VEC_EACH(sequence, &writer->sequences) {
		dump_encoder_destroy(sequence->encoder);
		free(sequence->name);
	}
	VEC_FREE(&writer->sequences);
	VEC_EACH(name, &writer->admitted_heaps)
		free(*name);
	VEC_FREE(&writer->admitted_heaps);
	free(writer);
}

bool dump_writer_admit_heap(struct dump_writer *writer, const char *name)
{
	LOCK_SCOPE(&writer->lock);
	VEC_EACH(admitted, &writer->admitted_heaps)
		if (!strcmp(*admitted, name))
			return true;
	if (writer->admitted_heaps.count == WIRE_MAX_HEAPS)
		return false;
	VEC_PUSH(&writer->admitted_heaps, xstrdup(name));
	return true;
}

void dump_writer_add(struct dump_writer *writer, struct dump *dump)
{
	// The sink's pressure has to tell of dumps that are still on their way.
	int64_t packet_bytes = (int64_t)dump_packet_bytes(dump->rows.count + dump->streamed.count);
	sink_reserve(writer->output.sink, packet_bytes);
	dump->reserved_bytes += packet_bytes;
	size_t bytes = dump_memory_bytes(dump);
	bytes += atomic_fetch_add(&writer->queued_bytes, bytes);
	bool may_wait = (dump->end == HEAP_END_EXIT || dump->end == HEAP_END_EXEC) &&
			bytes < GATHERED_BYTES;
	LOCK_SCOPE(&writer->lock);
	writer->urgent |= !may_wait;
	if (!writer->first || !may_wait)
		pthread_cond_signal(&writer->has_work);
	*writer->last_link = dump;
	writer->last_link = &dump->next;
	writer->added++;
}

bool dump_writer_is_behind(struct dump_writer *writer)
{
	return atomic_load(&writer->queued_bytes) > BEHIND_BYTES;
}

bool dump_writer_is_swamped(struct dump_writer *writer)
{
	return atomic_load(&writer->queued_bytes) > SWAMPED_BYTES;
}

void dump_writer_flush(struct dump_writer *writer)
{
	LOCK_SCOPE(&writer->lock);
	writer->urgent |= writer->first != NULL;
	pthread_cond_signal(&writer->has_work);
	for (uint64_t wanted = writer->added; writer->written < wanted;)
		pthread_cond_wait(&writer->has_written, &writer->lock);
}
