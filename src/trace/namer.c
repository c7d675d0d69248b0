#include "trace/namer.h"

#include "base/clock.h"
#include "image/names.h"
#include "trace/frames_internal.h"
#include "trace/symbols.h"
#include "trace/wire.h"

enum {
	FIELD_MODULE_SYMBOLS = 61
};

// Frames come in bursts. Letting them gather saves a wake-up and a packet for each.
#define GATHER_NS (20 * NS_PER_MS)
#define SYMBOLS_MARGIN_NS (10 * NS_PER_MS)

typedef VEC(struct frame *) frame_list;

struct namer {
	struct frame_table *table;
	struct sink *sink;

	pthread_mutex_t mutex; // May be taken while the table's is held.
	pthread_cond_t wanted;
	frame_list to_describe;
	frame_list to_publish;
	bool asleep;
	bool finishing;
	bool started;
	bool has_thread; // Without one, all the work is done at the end.
	pthread_t thread;

	// The thread's, until it is joined.
	struct sequence *sequence;
	frame_list published;
	frame_list named_late;
	int64_t reserved_bytes;
};

static void reserve(struct namer *namer, int64_t change_bytes)
{
	namer->reserved_bytes += change_bytes;
	sink_reserve(namer->sink, change_bytes);
}

static ProtobufCBinaryData encode_lines(uint64_t rel_pc, const struct image_frame *found,
					size_t count)
{
	CLEANUP(buf_deinit) struct buf lines = { 0 };
	symbols_add_address(&lines, rel_pc, found, count);
	return (ProtobufCBinaryData){ .len = lines.size, .data = xmemdup(lines.data, lines.size) };
}

static void describe(struct namer *namer, struct frame *frame)
{
	struct image *image = frame_take_image(namer->table, frame);
	if (!image)
		return;
	struct image_frame found[IMAGE_MAX_INLINED];
	size_t count = sink_failed(namer->sink) ? 0 : image_describe(image, frame->rel_pc, found);
	bool only_the_symbol =
		count == 1 && !found[0].file && frame_symbol(namer->table, frame).text;
	if (count && !only_the_symbol) {
		frame->lines = encode_lines(frame->rel_pc, found, count);
		reserve(namer, (int64_t)frame->lines.len);
	}
	image_unref(image);
}

// Writes the first packet's worth of frames that share a module, and returns their number.
static size_t write_module(struct namer *namer, struct frame *const *frames, size_t count)
{
	const struct module *module = frames[0]->module;
	CLEANUP(buf_deinit) struct buf symbols = { 0 };
	symbols_add_module(&symbols, module->path, &module->build_id);
	size_t taken = 0;
	do {
		buf_append(&symbols, frames[taken]->lines.data, frames[taken]->lines.len);
		taken++;
	} while (taken < count && frames[taken]->module == module &&
		 symbols.size < PACKET_SPLIT_BYTES);

	// It must sort after the samples, whose clocks are converted with a small error.
	Trace__Packet stamp = packet_now();
	stamp.timestamp += SYMBOLS_MARGIN_NS;
	CLEANUP(buf_deinit) struct buf packet = { 0 };
	wire_fields(&packet, &stamp.base);
	wire_bytes(&packet, FIELD_MODULE_SYMBOLS, symbols.data, symbols.size);
	sequence_write(namer->sequence, packet.data, packet.size);
	return taken;
}

static int compare_places(const void *left, const void *right)
{
	const struct frame *a = *(struct frame *const *)left;
	const struct frame *b = *(struct frame *const *)right;
	return a->module != b->module ? COMPARE(a->module->number, b->module->number)
				      : COMPARE(a->rel_pc, b->rel_pc);
}

// Writes the lines of the published frames from `first` on.
static void write_lines(struct namer *namer, size_t first)
{
	struct frame **frames = namer->published.items;
	size_t count = namer->published.count;
	if (first == count)
		return;
	if (!namer->sequence)
		namer->sequence = sequence_open(namer->sink);
	qsort(frames + first, count - first, VEC_ITEM_SIZE(&namer->published), compare_places);
	while (first < count)
		first += write_module(namer, frames + first, count - first);
	sequence_flush(namer->sequence);
}

static void publish(struct namer *namer, const frame_list *frames)
{
	size_t first = namer->published.count;
	int64_t bytes = 0;
	VEC_EACH(frame, frames) {
		describe(namer, *frame);
		if ((*frame)->module->late_names.find)
			VEC_PUSH(&namer->named_late, *frame);
		if ((*frame)->lines.len)
			VEC_PUSH(&namer->published, *frame);
		bytes += (int64_t)(*frame)->lines.len;
	}
	write_lines(namer, first);
	reserve(namer, -bytes);
}

static void publish_late_names(struct namer *namer)
{
	size_t first = namer->published.count;
	VEC_EACH(item, &namer->named_late) {
		struct frame *frame = *item;
		const struct jit_names *names = &frame->module->late_names;
		struct image_frame found = { .function =
						     names->find(names->context, frame->rel_pc) };
		if (!found.function)
			continue;
		frame->lines = encode_lines(frame->rel_pc, &found, 1);
		VEC_PUSH(&namer->published, frame);
	}
	write_lines(namer, first);
}

// Returns false if this is the last of the work.
static bool take_work(struct namer *namer, frame_list *to_describe, frame_list *to_publish)
{
	LOCK_SCOPE(&namer->mutex);
	namer->asleep = true;
	while (!namer->finishing && !namer->to_describe.count && !namer->to_publish.count)
		pthread_cond_wait(&namer->wanted, &namer->mutex);
	namer->asleep = false;
	*to_describe = namer->to_describe;
	*to_publish = namer->to_publish;
	namer->to_describe = namer->to_publish = (frame_list){ 0 };
	return !namer->finishing;
}

static void *name_frames(void *data)
{
	struct namer *namer = data;
	for (bool more = true; more;) {
		CLEANUP(drop_vec) frame_list to_describe = { 0 };
		CLEANUP(drop_vec) frame_list to_publish = { 0 };
		more = take_work(namer, &to_describe, &to_publish);
		publish(namer, &to_publish);
		for (size_t i = 0; more && i < to_describe.count; i++)
			describe(namer, to_describe.items[i]);
		LOCK_SCOPE(&namer->mutex);
		if (!namer->finishing)
			cond_wait_ns(&namer->wanted, &namer->mutex, GATHER_NS);
	}
	return NULL;
}

struct namer *namer_create(struct frame_table *table, struct sink *sink)
{
	struct namer *namer = NEW(struct namer);
	namer->table = table;
	namer->sink = sink;
	pthread_mutex_init(&namer->mutex, NULL);
	pthread_cond_init(&namer->wanted, NULL);
	return namer;
}

static void enqueue(struct namer *namer, frame_list *queue, struct frame *frame)
{
	LOCK_SCOPE(&namer->mutex);
	VEC_PUSH(queue, frame);
	if (!namer->started) {
		struct error *err = thread_start(&namer->thread, "cairn-names", name_frames, namer);
		namer->started = true;
		namer->has_thread = !err;
		error_destroy(err);
	} else if (namer->asleep) {
		namer->asleep = false;
		pthread_cond_signal(&namer->wanted);
	}
}

void namer_add(struct namer *namer, struct frame *frame)
{
	enqueue(namer, &namer->to_describe, frame);
}

void namer_publish(struct namer *namer, struct frame *frame)
{
	enqueue(namer, &namer->to_publish, frame);
}

void namer_finish(struct namer *namer, bool several_processes)
{
	pthread_mutex_lock(&namer->mutex);
	namer->finishing = true;
	pthread_cond_signal(&namer->wanted);
	pthread_mutex_unlock(&namer->mutex);
	if (namer->has_thread)
		pthread_join(namer->thread, NULL);
	else
		name_frames(namer);

	reserve(namer, -namer->reserved_bytes);
	if (several_processes && !sink_pressure(namer->sink))
		write_lines(namer, 0);
	publish_late_names(namer);
	sequence_close(namer->sequence);
	VEC_FREE(&namer->named_late);
	VEC_FREE(&namer->published);
	pthread_cond_destroy(&namer->wanted);
	pthread_mutex_destroy(&namer->mutex);
	free(namer);
}
