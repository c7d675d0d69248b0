#include "heap/snapshots.h"

#include "base/clock.h"
#include "heap/dump_writer.h"
#include "trace/sink.h"

#include <stdio.h>

// A heap passes its peak hundreds of times on its way up from nothing. While it is small, nobody is
// about to kill it for that.
#define SMALL_HEAP_BYTES (4 * MIB)
#define WATCHED_HEAP_BYTES (512 * KIB)
#define SMALL_PEAK_SPACING_NS (100 * NS_PER_MS)
#define PEAK_SPACING_NS NS_PER_MS
#define LEVEL_SPACING_NS (2 * NS_PER_MS)

enum {
	// The file is to be within 5% of the peak. A step takes half; the way to the disk, the
	// rest.
	PEAK_STEPS = 40,
	LEVELS_PER_AGE = 250,
	MAX_LEVELS = 2048,
	FRAME_BYTES = 200, // A generous size for a new frame, with its names.
	RESERVE_STEP_BYTES = 4096,
};

static bool may_dump_early(const struct heap_profile *profile)
{
	// Perfetto subtracts one dump from the next, which makes no sense of peaks.
	return !profile->session->config->dump_at_max && !profile->streams;
}

static struct dump *begin_dump(struct heap_profile *profile, const char *heap_name)
{
	struct dump *dump = dump_create(&profile->program, heap_name);
	if (!profile->cmdline_dumped)
		buf_append(&dump->cmdline, profile->cmdline.data, profile->cmdline.size);
	profile->cmdline_dumped = true;
	dump->unwind_times = profile->stacks.unwind_times;
	dump->map_reads = space_maps_reads(profile->stacks.space);
	dump->blocked_us = atomic_load(&profile->ring.control->blocked_us);
	return dump;
}

static struct dump *dump_heap(struct heap_profile *profile, struct heap *heap,
			      HeapDetail__Reason reason)
{
	struct dump *dump = begin_dump(profile, heap->name);
	dump->reason = reason;
	dump_take_changes(dump, &heap->ledger);
	threads_fill_dump(&profile->threads, dump);
	dump->interval = heap->widest_interval;
	dump->first_interval = heap->first_interval;
	dump->peak_time = heap->peak_time;
	dump->thinned_dumps = heap->thinned_dumps;
	dump->levels = heap->levels;
	heap->levels = (level_list){ 0 };
	dump->previous_coarse_time = heap->dump_coarse_time;
	if (profile->session->config->dump_at_max && heap->peak_coarse_time)
		dump->coarse_time = heap->peak_coarse_time;
	heap->dumped_peak = heap->ledger.peak_bytes;
	heap->dump_time = dump->time;
	heap->dump_coarse_time = dump->coarse_time;
	heap->thinned_in_a_row = 0;
	profile->dumped_frame_lookups = profile->stacks.frame_lookups;
	return dump;
}

static bool thin_out(struct heap_profile *profile, struct heap *heap, HeapDetail__Reason reason)
{
	unsigned level = sink_pressure(profile->session->output.sink);
	bool thinned = level >= SINK_FULL || (reason != HEAP_DETAIL__REASON__REQUEST &&
					      heap->thinned_in_a_row + 1 < UINT32_C(1) << level);
	heap->thinned_in_a_row += thinned;
	heap->thinned_dumps += thinned;
	return thinned;
}

// Returns whether the heap has a new peak.
static bool note_size(const struct heap_profile *profile, struct heap *heap, uint64_t now)
{
	uint64_t live = heap->ledger.live_bytes;
	uint64_t spacing =
		MAX(LEVEL_SPACING_NS, (now - profile->program.start_time) / LEVELS_PER_AGE);
	if (live != heap->last_level.bytes && now - heap->last_level.time >= spacing &&
	    heap->levels.count < MAX_LEVELS)
		VEC_PUSH(&heap->levels, heap->last_level = (struct level){ now, live });
	if (heap->ledger.peak_bytes == heap->seen_peak)
		return false;
	heap->seen_peak = heap->ledger.peak_bytes;
	heap->peak_time = now;
	heap->peak_coarse_time = clock_ns(CLOCK_MONOTONIC_COARSE);
	return true;
}

static void dump_if_past_peak(struct heap_profile *profile, struct heap *heap, uint64_t now)
{
	uint64_t peak = heap->ledger.peak_bytes;
	uint64_t spacing = peak < SMALL_HEAP_BYTES ? SMALL_PEAK_SPACING_NS : PEAK_SPACING_NS;
	if (peak <= heap->dumped_peak + heap->dumped_peak / PEAK_STEPS ||
	    now - heap->dump_time < spacing || dump_writer_is_behind(profile->session->writer))
		return;
	if (thin_out(profile, heap, HEAP_DETAIL__REASON__PEAK))
		heap->dumped_peak = peak;
	else
		dump_writer_add(profile->session->writer,
				dump_heap(profile, heap, HEAP_DETAIL__REASON__PEAK));
}

static void reserve_for_last_dump(struct heap_profile *profile)
{
	uint64_t bytes =
		(profile->stacks.frame_lookups - profile->dumped_frame_lookups) * FRAME_BYTES;
	// Sites that have not changed since the last dump may do so once no more can be taken.
	VEC_EACH(heap, &profile->heaps)
		bytes += dump_packet_bytes((*heap)->ledger.sites.count);
	bytes = align_up(bytes, RESERVE_STEP_BYTES);
	if (bytes != profile->reserved_bytes)
		sink_reserve(profile->session->output.sink,
			     (int64_t)(bytes - profile->reserved_bytes));
	profile->reserved_bytes = bytes;
}

bool snapshots_watch(struct heap_profile *profile)
{
	bool dumps_peaks = profile->session->config->automatic_dumps && may_dump_early(profile);
	uint64_t now = boottime_ns();
	bool growing = false;
	VEC_EACH(heap, &profile->heaps) {
		growing |=
			note_size(profile, *heap, now) && (*heap)->seen_peak >= WATCHED_HEAP_BYTES;
		if (dumps_peaks)
			dump_if_past_peak(profile, *heap, now);
	}
	reserve_for_last_dump(profile);
	return growing;
}

// A heap that has never been used is left out, unless the process would then be missing.
static bool is_worth_dumping(const struct heap_profile *profile, const struct heap *heap)
{
	return heap->ledger.samples || heap == profile->heaps.items[0];
}

void snapshots_take(struct heap_profile *profile, HeapDetail__Reason reason, const char *name)
{
	struct dump_writer *writer = profile->session->writer;
	if (!may_dump_early(profile) ||
	    (reason == HEAP_DETAIL__REASON__REQUEST ? dump_writer_is_swamped(writer)
						    : dump_writer_is_behind(writer)))
		return;
	bool only_changes =
		reason == HEAP_DETAIL__REASON__TIMER && !profile->session->config->dump_interval_ms;
	VEC_EACH(each, &profile->heaps) {
		struct heap *heap = *each;
		if (!is_worth_dumping(profile, heap) ||
		    (only_changes && !heap->ledger.changed.count) ||
		    thin_out(profile, heap, reason))
			continue;
		if (each == profile->heaps.items)
			heap_profile_read_name(profile);
		note_size(profile, heap, boottime_ns());
		struct dump *dump = dump_heap(profile, heap, reason);
		snprintf(dump->snapshot_name, sizeof(dump->snapshot_name), "%s", name);
		dump_writer_add(writer, dump);
	}
}

static void send_last(struct heap_profile *profile, struct dump *dump, enum heap_end end)
{
	dump->end = end;
	dump->timed_out = profile->timed_out;
	// How many is not known, since a client that has given up counts nothing.
	dump->lost_records = end >= HEAP_END_OVERRAN;
	dump->reserved_bytes = (int64_t)profile->reserved_bytes;
	profile->reserved_bytes = 0;
	dump_writer_add(profile->session->writer, dump);
}

void snapshots_take_last(struct heap_profile *profile, enum heap_end end)
{
	struct heap_session *session = profile->session;
	if (end == HEAP_END_STOPPED)
		heap_profile_read_name(profile);
	VEC_EACH(each, &profile->heaps) {
		struct heap *heap = *each;
		// Most forked children do nothing but exec.
		if (!is_worth_dumping(profile, heap) ||
		    (end == HEAP_END_EXEC && !heap->ledger.samples))
			continue;
		note_size(profile, heap, boottime_ns());
		if (end == HEAP_END_EXEC)
			ledger_free_all(&heap->ledger);
		send_last(profile, dump_heap(profile, heap, HEAP_DETAIL__REASON__LAST), end);
	}
	if (!profile->heaps.count && !session->config->no_heaps && end >= HEAP_END_OVERRAN)
		send_last(profile, begin_dump(profile, session_main_heap(session)), end);
	sink_reserve(session->output.sink, -(int64_t)profile->reserved_bytes);
}

void snapshots_send_streamed(struct heap_profile *profile)
{
	struct heap_session *session = profile->session;
	if (sink_pressure(session->output.sink) >= SINK_FULL) {
		atomic_fetch_add(&session->totals.lost_records, profile->streamed.count);
		profile->streamed.count = 0;
	}
	if (!profile->streamed.count)
		return;
	struct dump *dump = dump_create(&profile->program, session_main_heap(session));
	dump->streamed = profile->streamed;
	profile->streamed = (streamed_event_list){ 0 };
	dump_writer_add(session->writer, dump);
}
