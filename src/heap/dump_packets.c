#include "heap/dump_packets.h"

enum {
	CLIENT_ERROR_HIT_TIMEOUT = 1,
	STREAMED_PER_PACKET = 4096,
};

// Where each column's count and values are in HeapRows, in the order of dump_packet_add_row().
#define COLUMN(name)                                                   \
	{                                                              \
		offsetof(HeapRows, n_##name), offsetof(HeapRows, name) \
	}
static const struct {
	size_t count_at, values_at;
} column_fields[DUMP_COLUMNS] = {
	COLUMN(callstack_id), COLUMN(allocated_bytes),	  COLUMN(allocated_blocks),
	COLUMN(live_bytes),   COLUMN(live_blocks),	  COLUMN(peak_bytes),
	COLUMN(peak_blocks),  COLUMN(temporary_bytes),	  COLUMN(temporary_blocks),
	COLUMN(samples),      COLUMN(incomplete_samples), COLUMN(min_size),
	COLUMN(max_size),
};

void dump_packet_deinit(struct dump_packet *packet)
{
	VEC_FREE(&packet->samples);
	VEC_FREE(&packet->tids);
	for (size_t i = 0; i < DUMP_COLUMNS; i++)
		VEC_FREE(&packet->columns[i]);
}

// At least the bytes that the value takes as a varint, with or without zigzag.
static size_t encoded_size(uint64_t value)
{
	return (size_t)(70 - __builtin_clrsbll((int64_t)value)) / 7;
}

void dump_packet_add_row(struct dump_packet *packet, uint64_t callstack_id,
			 const struct ledger_row *row)
{
	const uint64_t values[DUMP_COLUMNS] = {
		callstack_id,
		row->allocated.bytes,
		row->allocated.blocks,
		(uint64_t)row->live.bytes,
		(uint64_t)row->live.blocks,
		(uint64_t)row->to_peak.bytes,
		(uint64_t)row->to_peak.blocks,
		row->temporary.bytes,
		row->temporary.blocks,
		row->samples,
		row->incomplete ? row->samples : 0,
		row->min_size,
		row->max_size,
	};
	for (size_t i = 0; i < DUMP_COLUMNS; i++) {
		VEC_PUSH(&packet->columns[i], values[i]);
		packet->encoded_bytes += encoded_size(values[i]);
	}
	VEC_PUSH(&packet->tids, row->tid);
	packet->encoded_bytes += encoded_size((uint64_t)row->tid);
}

void dump_packet_add_sample(struct dump_packet *packet, Trace__HeapSample sample)
{
	VEC_PUSH(&packet->samples, sample);
	packet->encoded_bytes += 2 + trace__heap_sample__get_packed_size(&sample);
}

static HeapRows rows_of(struct dump_packet *packet)
{
	HeapRows rows = HEAP_ROWS__INIT;
	rows.n_tid = packet->tids.count;
	rows.tid = packet->tids.items;
	for (size_t i = 0; i < DUMP_COLUMNS; i++) {
		uint64_t any = 0;
		VEC_EACH(value, &packet->columns[i])
			any |= *value;
		if (!any)
			continue;
		memcpy((char *)&rows + column_fields[i].count_at, &rows.n_tid, sizeof(size_t));
		memcpy((char *)&rows + column_fields[i].values_at,
		       (const void *)&packet->columns[i].items, sizeof(void *));
	}
	return rows;
}

static ProtobufCBinaryData bytes_of(const char *text)
{
	return (ProtobufCBinaryData){ strlen(text), (uint8_t *)text };
}

// The array of pointers that protobuf-c wants for repeated messages. The caller frees it.
static void *point_at(void *messages, size_t count, size_t size)
{
	void **pointers = xcalloc(count + 1, sizeof(void *));
	for (size_t i = 0; i < count; i++)
		pointers[i] = (char *)messages + i * size;
	return pointers;
}

static HeapDetail detail_of(const struct dump *dump)
{
	_Static_assert((int)HEAP_END_EXIT == HEAP_DETAIL__END__EXIT &&
			       (int)HEAP_END_GUARDRAIL == HEAP_DETAIL__END__GUARDRAIL,
		       "the two enums agree");
	HeapDetail detail = HEAP_DETAIL__INIT;
	PB_SET(&detail, process_id, dump->program.id);
	PB_SET(&detail, process_name, bytes_of(dump->program.name));
	PB_SET_NONZERO(&detail, parent_pid, dump->program.parent_pid);
	PB_SET(&detail, start_time, dump->program.start_time);
	PB_SET(&detail, time, dump->time);
	PB_SET(&detail, reason, dump->reason);
	PB_SET_NONZERO(&detail, end, (HeapDetail__End)dump->end);
	if (dump->snapshot_name[0])
		PB_SET(&detail, snapshot_name, bytes_of(dump->snapshot_name));
	PB_SET(&detail, live_bytes, dump->live_bytes);
	PB_SET(&detail, peak_bytes, dump->peak_bytes);
	PB_SET_NONZERO(&detail, peak_time, dump->peak_time);
	PB_SET_NONZERO(&detail, new_peak, dump->new_peak);
	PB_SET(&detail, samples, dump->samples);
	PB_SET(&detail, complete_stacks, dump->samples - dump->incomplete_samples);
	PB_SET_NONZERO(&detail, lost_records, dump->lost_records);
	PB_SET_NONZERO(&detail, thinned_dumps, dump->thinned_dumps);
	return detail;
}

static Trace__ProcessHeapSamples header_of(const struct dump *dump)
{
	Trace__ProcessHeapSamples header = TRACE__PROCESS_HEAP_SAMPLES__INIT;
	PB_SET(&header, pid, (uint64_t)dump->program.pid);
	header.heap_name = (char *)dump->heap_name;
	PB_SET(&header, timestamp, dump->coarse_time);
	PB_SET_NONZERO(&header, start_timestamp, dump->previous_coarse_time);
	PB_SET_NONZERO(&header, sampling_interval_bytes, dump->interval);
	PB_SET_NONZERO(&header, orig_sampling_interval_bytes, dump->first_interval);
	PB_SET_NONZERO(&header, from_startup, dump->program.from_startup);
	PB_SET_NONZERO(&header, rejected_concurrent, dump->rejected);
	PB_SET_NONZERO(&header, disconnected,
		       dump->end == HEAP_END_EXIT || dump->end == HEAP_END_EXEC);
	PB_SET_NONZERO(&header, buffer_overran, dump->end == HEAP_END_OVERRAN);
	PB_SET_NONZERO(&header, buffer_corrupted, dump->end == HEAP_END_CORRUPTED);
	PB_SET_NONZERO(&header, hit_guardrail, dump->end == HEAP_END_GUARDRAIL);
	PB_SET_NONZERO(&header, client_error, dump->timed_out ? CLIENT_ERROR_HIT_TIMEOUT : 0);
	return header;
}

// What only the first packet of a dump holds.
struct preamble {
	Trace__HeapStats stats;
	Trace__Histogram histogram;
	Trace__HistogramBucket buckets[UNWIND_TIME_BUCKETS];
	VEC(uint64_t) level_times, level_bytes;
	VEC(HeapThread) threads;
	HeapThread **thread_pointers;
};

static void drop_preamble(struct preamble *preamble)
{
	free((void *)preamble->histogram.buckets);
	VEC_FREE(&preamble->level_times);
	VEC_FREE(&preamble->level_bytes);
	VEC_FREE(&preamble->threads);
	free((void *)preamble->thread_pointers);
}

static Trace__HeapStats *fill_stats(struct preamble *preamble, const struct dump *dump)
{
	for (size_t i = 0; i < UNWIND_TIME_BUCKETS; i++) {
		Trace__HistogramBucket *bucket = &preamble->buckets[i];
		trace__histogram_bucket__init(bucket);
		if (i + 1 < UNWIND_TIME_BUCKETS)
			PB_SET(bucket, upper_limit, UINT64_C(1) << i);
		else
			PB_SET(bucket, max_bucket, true);
		PB_SET(bucket, count, dump->unwind_times.buckets[i]);
	}
	trace__histogram__init(&preamble->histogram);
	preamble->histogram.n_buckets = UNWIND_TIME_BUCKETS;
	preamble->histogram.buckets =
		point_at(preamble->buckets, UNWIND_TIME_BUCKETS, sizeof(preamble->buckets[0]));
	Trace__HeapStats *stats = &preamble->stats;
	trace__heap_stats__init(stats);
	stats->unwinding_time_us = &preamble->histogram;
	PB_SET(stats, unwinding_errors, dump->incomplete_samples);
	PB_SET(stats, heap_samples, dump->samples);
	PB_SET(stats, map_reparses, dump->map_reads);
	PB_SET(stats, total_unwinding_time_us, dump->unwind_times.total_us);
	PB_SET(stats, client_spinlock_blocked_us, dump->blocked_us);
	return stats;
}

static void fill_levels_and_threads(struct preamble *preamble, const struct dump *dump,
				    HeapDetail *detail)
{
	VEC_EACH(level, &dump->levels) {
		VEC_PUSH(&preamble->level_times, level->time);
		VEC_PUSH(&preamble->level_bytes, level->bytes);
	}
	detail->n_level_time = detail->n_level_bytes = dump->levels.count;
	detail->level_time = preamble->level_times.items;
	detail->level_bytes = preamble->level_bytes.items;
	VEC_EACH(named, &dump->threads) {
		HeapThread thread = HEAP_THREAD__INIT;
		PB_SET(&thread, tid, named->tid);
		PB_SET(&thread, name, bytes_of(named->name));
		VEC_PUSH(&preamble->threads, thread);
	}
	detail->n_threads = dump->threads.count;
	detail->threads = preamble->thread_pointers =
		point_at(preamble->threads.items, dump->threads.count, sizeof(HeapThread));
}

void dump_packet_write(struct dump_packet *packet, struct sequence *sequence, uint64_t index,
		       bool continued)
{
	const struct dump *dump = packet->dump;
	HeapRows rows = rows_of(packet);
	HeapDetail detail = detail_of(dump);
	detail.rows = rows.n_tid ? &rows : NULL;
	Trace__ProcessHeapSamples header = header_of(dump), *headers = &header;
	header.cairn = dump->rejected ? NULL : &detail;
	CLEANUP(drop_free)
	void *samples =
		point_at(packet->samples.items, packet->samples.count, sizeof(Trace__HeapSample));
	header.n_samples = packet->samples.count;
	header.samples = samples;
	CLEANUP(drop_preamble) struct preamble preamble = { 0 };
	if (packet->first)
		fill_levels_and_threads(&preamble, dump, &detail);
	// A growing heap takes many small dumps, which the statistics would outweigh.
	if (packet->first && dump->reason != HEAP_DETAIL__REASON__PEAK)
		header.stats = fill_stats(&preamble, dump);

	Trace__ProfilePacket profile = TRACE__PROFILE_PACKET__INIT;
	profile.n_process_dumps = 1;
	profile.process_dumps = &headers;
	PB_SET(&profile, index, index);
	PB_SET_NONZERO(&profile, continued, continued);
	Trace__Packet outer = packet_now();
	outer.profile_packet = &profile;
	packet_write(sequence, &outer);

	packet->first = false;
	packet->encoded_bytes = packet->samples.count = packet->tids.count = 0;
	for (size_t i = 0; i < DUMP_COLUMNS; i++)
		packet->columns[i].count = 0;
}

// Events of one kind, in columns.
struct streamed_batch {
	size_t count;
	uint64_t address[STREAMED_PER_PACKET], size[STREAMED_PER_PACKET];
	uint64_t sample_size[STREAMED_PER_PACKET], time[STREAMED_PER_PACKET];
	uint64_t sequence_number[STREAMED_PER_PACKET];
	uint32_t heap_id[STREAMED_PER_PACKET];
};

static void write_batch(struct sequence *sequence, struct streamed_batch *batch, bool is_free)
{
	Trace__Packet packet = TRACE__PACKET__INIT;
	Trace__StreamingFree frees = TRACE__STREAMING_FREE__INIT;
	Trace__StreamingAllocation allocations = TRACE__STREAMING_ALLOCATION__INIT;
	if (is_free) {
		frees.n_address = frees.n_heap_id = frees.n_sequence_number = batch->count;
		frees.address = batch->address;
		frees.heap_id = batch->heap_id;
		frees.sequence_number = batch->sequence_number;
		packet.streaming_free = &frees;
	} else {
		allocations.n_address = allocations.n_size = allocations.n_sample_size =
			allocations.n_clock_monotonic_coarse_timestamp = allocations.n_heap_id =
				allocations.n_sequence_number = batch->count;
		allocations.address = batch->address;
		allocations.size = batch->size;
		allocations.sample_size = batch->sample_size;
		allocations.clock_monotonic_coarse_timestamp = batch->time;
		allocations.heap_id = batch->heap_id;
		allocations.sequence_number = batch->sequence_number;
		packet.streaming_allocation = &allocations;
	}
	if (batch->count)
		packet_write(sequence, &packet);
	batch->count = 0;
}

static void write_streamed_kind(struct sequence *sequence, const streamed_event_list *events,
				bool is_free)
{
	CLEANUP(drop_free) struct streamed_batch *batch = xmalloc(sizeof(*batch));
	batch->count = 0;
	VEC_EACH(event, events) {
		if (event->is_free != is_free)
			continue;
		size_t at = batch->count++;
		batch->address[at] = event->address;
		batch->size[at] = event->size;
		batch->sample_size[at] = event->sample_size;
		batch->time[at] = event->coarse_time;
		batch->sequence_number[at] = event->sequence_number;
		batch->heap_id[at] = event->heap_id;
		if (batch->count == STREAMED_PER_PACKET)
			write_batch(sequence, batch, is_free);
	}
	write_batch(sequence, batch, is_free);
}

void streamed_events_write(struct sequence *sequence, const streamed_event_list *events)
{
	write_streamed_kind(sequence, events, false);
	write_streamed_kind(sequence, events, true);
}
