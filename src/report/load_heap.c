// Heap dumps: cairn's rows of changes, or heapprofd's running totals.
#include "heap.pb-c.h"
#include "report/loader.h"
#include "trace.pb-c.h"

enum {
	PROFILE_DUMPS = 5,
	PROFILE_CONTINUED
};
enum {
	DUMP_PID = 1,
	DUMP_SAMPLES,
	DUMP_FROM_STARTUP,
	DUMP_REJECTED,
	DUMP_DISCONNECTED = 6,
	DUMP_OVERRAN,
	DUMP_CORRUPTED,
	DUMP_TIME,
	DUMP_HIT_GUARDRAIL,
	DUMP_HEAP_NAME,
	DUMP_INTERVAL,
	DUMP_FIRST_INTERVAL,
	DUMP_CLIENT_ERROR,
	DUMP_FIELDS,
	DUMP_DETAIL = 1000,
};
enum {
	SAMPLE_CALLSTACK = 1,
	SAMPLE_ALLOCATED,
	SAMPLE_FREED,
	SAMPLE_ALLOC_COUNT = 5,
	SAMPLE_FREE_COUNT,
	SAMPLE_MAX = 8,
	SAMPLE_MAX_COUNT,
	SAMPLE_FIELDS,
};
enum {
	DETAIL_PROGRAM = 1,
	DETAIL_PROCESS_NAME,
	DETAIL_START_TIME = 4,
	DETAIL_TIME,
	DETAIL_END = 7,
	DETAIL_SNAPSHOT_NAME,
	DETAIL_PEAK_TIME = 11,
	DETAIL_NEW_PEAK,
	DETAIL_LOST = 15,
	DETAIL_THINNED,
	DETAIL_ROWS,
	DETAIL_LEVEL_TIMES,
	DETAIL_LEVEL_BYTES,
	DETAIL_THREADS,
	DETAIL_FIELDS,
};
enum {
	ROW_CALLSTACK = 1,
	ROW_TID,
	ROW_ALLOCATED,
	ROW_ALLOC_COUNT,
	ROW_LIVE,
	ROW_LIVE_COUNT,
	ROW_PEAK,
	ROW_PEAK_COUNT,
	ROW_TEMPORARY,
	ROW_TEMPORARY_COUNT,
	ROW_SAMPLES,
	ROW_INCOMPLETE,
	ROW_MIN_SIZE,
	ROW_MAX_SIZE,
	ROW_FIELDS,
};
enum {
	THREAD_TID = 1,
	THREAD_NAME
};

#define SITE_ENTRIES 4
#define HEAP_ENTRIES 8

// One packet's part of a dump of one heap.
struct dump {
	struct loader *loader;
	struct sequence *sequence;
	uint32_t index;
	struct profile_heap *heap;
	struct heap_state *state;
	struct profile_process *process;
};

static void open_dump(struct dump *dump, uint32_t process, const struct field *header)
{
	struct loader *loader = dump->loader;
	struct profile *profile = loader->profile;
	uint32_t name = stack_reader_string(&loader->stacks, &header[DUMP_HEAP_NAME]);
	// Early heapprofd had one unnamed heap, and then called it "malloc".
	if (!name || !strcmp(interner_get(&loader->stacks.strings, name), "malloc"))
		name = intern_text(&loader->stacks.strings, PROFILE_DEFAULT_HEAP);
	struct map_entry *entry = map_insert(&loader->heap_by_name, (uint64_t)process << 32 | name);
	if (!entry->value) {
		VEC_PUSH(&profile->heaps,
			 (struct profile_heap){
				 .process = process,
				 .name = interner_get(&loader->stacks.strings, name) });
		VEC_PUSH(&loader->heap_states,
			 (struct heap_state){ .last_snapshot = PROFILE_NONE });
		entry->value = profile->heaps.count;
		stack_reader_spend(&loader->stacks, HEAP_ENTRIES);
	}
	dump->index = entry->value - 1;
	dump->state = &loader->heap_states.items[dump->index];
	dump->process = &profile->processes.items[process];
	struct profile_heap *heap = dump->heap = &profile->heaps.items[dump->index];
	heap->from_startup |= header[DUMP_FROM_STARTUP].value != 0;
	heap->rejected |= header[DUMP_REJECTED].value != 0;
	heap->overran |= header[DUMP_OVERRAN].value != 0;
	heap->corrupted |= header[DUMP_CORRUPTED].value != 0;
	heap->hit_guardrail |= header[DUMP_HIT_GUARDRAIL].value != 0;
	heap->client_error |= header[DUMP_CLIENT_ERROR].value != 0;
	heap->interval = MAX(heap->interval, header[DUMP_INTERVAL].value);
	if (!heap->first_interval)
		heap->first_interval = header[DUMP_FIRST_INTERVAL].number
					       ? header[DUMP_FIRST_INTERVAL].value
					       : heap->interval;
}

// The parts of a dump share one snapshot.
static struct profile_snapshot *open_snapshot(struct dump *dump, uint64_t time_ns)
{
	struct loader *loader = dump->loader;
	struct profile *profile = loader->profile;
	struct heap_state *state = dump->state;
	if (state->last_snapshot != PROFILE_NONE) {
		struct profile_snapshot *last = &profile->snapshots.items[state->last_snapshot];
		time_ns = MAX(time_ns, last->time_ns);
		if (state->last_commit == loader->commit_serial && time_ns == last->time_ns)
			return last;
	}
	loader_see_time(loader, time_ns);
	stack_reader_spend(&loader->stacks, 2);
	state->last_snapshot = profile->snapshots.count;
	state->last_commit = loader->commit_serial;
	VEC_PUSH(&profile->snapshots,
		 (struct profile_snapshot){ .heap = dump->index, .time_ns = time_ns });
	dump->process->end_ns = MAX(dump->process->end_ns, time_ns);
	return &VEC_LAST(&profile->snapshots);
}

static uint32_t find_site(struct dump *dump, uint64_t callstack_id, int32_t tid, uint64_t size)
{
	struct loader *loader = dump->loader;
	uint32_t stack = loader_stack(loader, dump->sequence, callstack_id);
	// Without stacks, their ids keep sites apart: the sampling error is worked out for each
	// site.
	uint32_t key[] = { dump->index, loader->options->without_stacks ? callstack_id : stack, tid,
			   size_class_of(size) };
	bool added;
	uint32_t site = intern(&loader->site_keys, key, sizeof(key), &added);
	if (added) {
		VEC_PUSH(&loader->profile->sites,
			 (struct profile_site){
				 .heap = dump->index,
				 .stack = stack,
				 .min_size = size,
				 .max_size = size,
				 .thread = loader_thread(loader, dump->heap->process, tid) });
		VEC_PUSH(&loader->site_epochs, dump->state->peak_epoch);
		stack_reader_spend(&loader->stacks, SITE_ENTRIES);
	}
	return site;
}

// A site that has not changed since the latest peak still has the value that it had then.
static void save_peak(struct loader *loader, uint32_t index)
{
	struct profile_site *site = &loader->profile->sites.items[index];
	uint64_t epoch = loader->heap_states.items[site->heap].peak_epoch;
	if (loader->site_epochs.items[index] == epoch)
		return;
	loader->site_epochs.items[index] = epoch;
	site->peak_bytes = site->total.allocated - site->total.freed;
	site->peak_count = site->total.alloc_count - site->total.free_count;
}

static struct profile_site *apply_rise(struct dump *dump, uint32_t index,
				       const struct heap_counts *rise)
{
	struct profile *profile = dump->loader->profile;
	struct profile_site *site = &profile->sites.items[index];
	save_peak(dump->loader, index);
	heap_counts_add(&site->total, rise);
	dump->state->live_bytes += rise->allocated - rise->freed;
	VEC_PUSH(&profile->changes,
		 (struct profile_change){ index, dump->state->last_snapshot, *rise });
	return site;
}

static bool admit_all(struct loader *loader, const uint64_t *values, size_t count)
{
	uint64_t bits = 0;
	for (size_t i = 0; i < count; i++)
		bits |= values[i];
	return loader_admit(loader, bits) && stack_reader_spend(&loader->stacks, 0);
}

static void load_row(struct dump *dump, const uint64_t row[ROW_FIELDS], bool new_peak)
{
	if (!admit_all(dump->loader, row + ROW_ALLOCATED, ROW_MIN_SIZE - ROW_ALLOCATED))
		return;
	struct heap_counts rise = {
		.allocated = (int64_t)row[ROW_ALLOCATED],
		.freed = (int64_t)row[ROW_ALLOCATED] - zigzag_decode(row[ROW_LIVE]),
		.temporary = (int64_t)row[ROW_TEMPORARY],
		.alloc_count = (int64_t)row[ROW_ALLOC_COUNT],
		.free_count = (int64_t)row[ROW_ALLOC_COUNT] - zigzag_decode(row[ROW_LIVE_COUNT]),
		.temporary_count = (int64_t)row[ROW_TEMPORARY_COUNT],
	};
	uint32_t index =
		find_site(dump, row[ROW_CALLSTACK], (int32_t)row[ROW_TID], row[ROW_MAX_SIZE]);
	struct profile_site *site = apply_rise(dump, index, &rise);
	site->samples += row[ROW_SAMPLES];
	site->incomplete_samples += MIN(row[ROW_INCOMPLETE], row[ROW_SAMPLES]);
	site->min_size = MIN(site->min_size, row[ROW_MIN_SIZE]);
	site->max_size = MAX(site->max_size, row[ROW_MAX_SIZE]);
	if (new_peak) {
		site->peak_bytes += zigzag_decode(row[ROW_PEAK]);
		site->peak_count += zigzag_decode(row[ROW_PEAK_COUNT]);
	}
}

static void load_rows(struct dump *dump, const struct field *message, bool new_peak)
{
	struct field table[ROW_FIELDS];
	struct fields columns[ROW_FIELDS];
	fields_collect(message, table, ROW_FIELDS);
	for (size_t i = 0; i < ROW_FIELDS; i++)
		columns[i] = fields_in(&table[i]);
	uint64_t row[ROW_FIELDS];
	while (fields_varint(&columns[ROW_CALLSTACK], &row[ROW_CALLSTACK])) {
		for (size_t i = ROW_TID; i < ROW_FIELDS; i++)
			row[i] = fields_next_packed(&columns[i]);
		load_row(dump, row, new_peak);
		load_history_bound_changes(dump->loader);
	}
}

static void load_levels(struct dump *dump, const struct field *detail, uint64_t until_ns)
{
	struct loader *loader = dump->loader;
	struct fields times = fields_in(&detail[DETAIL_LEVEL_TIMES]);
	struct fields sizes = fields_in(&detail[DETAIL_LEVEL_BYTES]);
	for (uint64_t time_ns;
	     fields_varint(&times, &time_ns) && stack_reader_spend(&loader->stacks, 1);) {
		uint64_t bytes = fields_next_packed(&sizes);
		if (time_ns <= until_ns && bytes < PROFILE_MAX_LEVEL)
			VEC_PUSH(&loader->profile->levels,
				 (struct profile_level){ dump->index, time_ns, (int64_t)bytes });
	}
}

static void load_program(struct dump *dump, const struct field *message, const struct field *detail)
{
	struct loader *loader = dump->loader;
	struct profile_process *process = dump->process;
	if (detail[DETAIL_PROCESS_NAME].size)
		process->name = loader_text(loader, &detail[DETAIL_PROCESS_NAME]);
	process->start_ns = detail[DETAIL_START_TIME].value;
	if (detail[DETAIL_END].value == HEAP_DETAIL__END__EXIT)
		process->end = PROCESS_EXITED;
	else if (detail[DETAIL_END].value == HEAP_DETAIL__END__EXEC)
		process->end = PROCESS_REPLACED;
	FIELDS_EACH(field, message) {
		if (field.number != DETAIL_THREADS || !stack_reader_spend(&loader->stacks, 0))
			continue;
		struct field name = fields_find(&field, THREAD_NAME);
		uint32_t thread = loader_thread(loader, dump->heap->process,
						(int32_t)fields_find(&field, THREAD_TID).value);
		loader->profile->threads.items[thread].name = loader_text(loader, &name);
	}
}

static void load_detailed(struct dump *dump, const struct field *header,
			  const struct field *message)
{
	struct loader *loader = dump->loader;
	struct field detail[DETAIL_FIELDS];
	if (!fields_collect(message, detail, DETAIL_FIELDS))
		loader->profile->damaged_records++;
	open_dump(dump,
		  loader_process(loader, (int32_t)header[DUMP_PID].value,
				 detail[DETAIL_PROGRAM].value),
		  header);
	load_program(dump, message, detail);
	dump->heap->lost = MIN(detail[DETAIL_LOST].value, UINT32_MAX);
	dump->heap->thinned |= detail[DETAIL_THINNED].value != 0;

	uint32_t earlier_snapshot = dump->state->last_snapshot;
	uint64_t time_ns = clock_reader_convert(&loader->clocks, TRACE__CLOCK_ID__BOOTTIME,
						detail[DETAIL_TIME].value);
	struct profile_snapshot *snapshot = open_snapshot(dump, time_ns);
	if (detail[DETAIL_SNAPSHOT_NAME].size)
		snapshot->name = loader_text(loader, &detail[DETAIL_SNAPSHOT_NAME]);
	bool new_peak = detail[DETAIL_NEW_PEAK].value;
	if (new_peak && dump->state->last_snapshot != earlier_snapshot) {
		dump->state->peak_epoch++;
		dump->heap->peak_ns = detail[DETAIL_PEAK_TIME].value;
	}
	load_levels(dump, detail, snapshot->time_ns);
	load_rows(dump, &detail[DETAIL_ROWS], new_peak);
}

static void load_basic_sample(struct dump *dump, const struct field *message)
{
	struct loader *loader = dump->loader;
	struct field sample[SAMPLE_FIELDS];
	bool well_formed = fields_collect(message, sample, SAMPLE_FIELDS);
	bool at_max = sample[SAMPLE_MAX].number;
	dump->heap->peak_only |= at_max;
	uint64_t now[] = { sample[at_max ? SAMPLE_MAX : SAMPLE_ALLOCATED].value,
			   sample[SAMPLE_FREED].value,
			   sample[at_max ? SAMPLE_MAX_COUNT : SAMPLE_ALLOC_COUNT].value,
			   sample[SAMPLE_FREE_COUNT].value };
	uint64_t key[] = { dump->sequence->serial, dump->index, sample[SAMPLE_CALLSTACK].value };
	bool added;
	uint32_t counter = intern(&loader->counter_keys, key, sizeof(key), &added);
	VEC_RESIZE(&loader->counters, loader->counter_keys.entries.count);
	stack_reader_spend(&loader->stacks, added ? 2 : 0);
	uint64_t *before = loader->counters.items[counter].totals, rise[ARRAY_SIZE(now)];
	for (size_t i = 0; i < ARRAY_SIZE(now); i++)
		rise[i] = now[i] - before[i];
	// A total that fell shows as a rise too large to admit.
	if (!admit_all(loader, rise, ARRAY_SIZE(rise)) || !well_formed) {
		loader->profile->damaged_records += !well_formed;
		return;
	}
	if (!memcmp(before, now, sizeof(now)))
		return;
	memcpy(before, now, sizeof(now));
	struct heap_counts counts = { .allocated = (int64_t)rise[0],
				      .freed = (int64_t)rise[1],
				      .alloc_count = (int64_t)rise[2],
				      .free_count = (int64_t)rise[3] };
	apply_rise(dump, find_site(dump, sample[SAMPLE_CALLSTACK].value, 0, 0), &counts)->samples +=
		rise[2];
}

static void load_basic(struct dump *dump, const struct field *header, const struct field *message,
		       uint64_t time_ns)
{
	struct loader *loader = dump->loader;
	open_dump(dump, loader_process(loader, (int32_t)header[DUMP_PID].value, 0), header);
	dump->heap->basic = true;
	if (header[DUMP_DISCONNECTED].value)
		dump->process->end = PROCESS_EXITED;
	if (header[DUMP_TIME].value)
		time_ns = clock_reader_convert(&loader->clocks, TRACE__CLOCK_ID__MONOTONIC_COARSE,
					       header[DUMP_TIME].value);
	open_snapshot(dump, time_ns);
	FIELDS_EACH(field, message) {
		if (field.number == DUMP_SAMPLES && stack_reader_spend(&loader->stacks, 0))
			load_basic_sample(dump, &field);
		load_history_bound_changes(loader);
	}
}

// Returns the heap's index.
static uint32_t load_dump(struct loader *loader, struct sequence *sequence,
			  const struct pending_dump *pending)
{
	struct field message = { .bytes = pending->bytes, .size = pending->size };
	struct field header[DUMP_FIELDS] = { 0 }, detail = { 0 };
	struct fields fields = fields_in(&message);
	for (struct field field; fields_next(&fields, &field);) {
		if (field.number < DUMP_FIELDS)
			header[field.number] = field;
		else if (field.number == DUMP_DETAIL)
			detail = field;
	}
	loader->profile->damaged_records += fields.malformed;
	struct dump dump = { .loader = loader, .sequence = sequence };
	if (detail.number)
		load_detailed(&dump, header, &detail);
	else
		load_basic(&dump, header, &message, pending->packet_ns);
	loader->profile->snapshots.items[dump.state->last_snapshot].live_bytes =
		dump.state->live_bytes;
	return dump.index;
}

static void close_snapshot(struct loader *loader, uint32_t index)
{
	struct profile *profile = loader->profile;
	struct profile_heap *heap = &profile->heaps.items[index];
	struct heap_state *state = &loader->heap_states.items[index];
	uint64_t time_ns = profile->snapshots.items[state->last_snapshot].time_ns;
	VEC_PUSH(&profile->levels, (struct profile_level){ index, time_ns, state->live_bytes });
	if (heap->basic && state->live_bytes > heap->peak_bytes) {
		heap->peak_bytes = state->live_bytes;
		heap->peak_ns = time_ns;
		state->peak_epoch++;
	}
}

void load_heap_commit(struct loader *loader, struct sequence *sequence)
{
	loader->commit_serial++;
	CLEANUP(map_deinit) struct map heaps = { 0 };
	VEC_EACH(pending, &sequence->pending) {
		if (stack_reader_spend(&loader->stacks, 0))
			map_insert(&heaps, load_dump(loader, sequence, pending));
	}
	MAP_EACH(heap, &heaps)
		close_snapshot(loader, heap->key);
	load_heap_discard(sequence);
}

void load_heap_discard(struct sequence *sequence)
{
	VEC_EACH(pending, &sequence->pending)
		free(pending->bytes);
	VEC_FREE(&sequence->pending);
}

// heapprofd defines a dump's stacks after its samples, so nothing is applied before the last
// packet.
void load_heap_packet(struct loader *loader, struct sequence *sequence, const struct field *message,
		      uint64_t time_ns)
{
	if (!loader->options->without_stacks)
		stack_reader_add_legacy(&loader->stacks, &sequence->tables, message);
	bool continued = false;
	FIELDS_EACH(field, message) {
		if (field.number == PROFILE_CONTINUED)
			continued = field.value;
		else if (field.number == PROFILE_DUMPS && field.size &&
			 stack_reader_spend(&loader->stacks, 1 + field.size / 256))
			VEC_PUSH(&sequence->pending,
				 (struct pending_dump){ xmemdup(field.bytes, field.size),
							field.size, time_ns });
	}
	if (!continued)
		load_heap_commit(loader, sequence);
}

void load_heap_finish(struct loader *loader)
{
	struct profile *profile = loader->profile;
	VEC_EACH(heap, &profile->heaps)
		heap->peak_bytes = 0;
	for (uint32_t index = 0; index < profile->sites.count; index++) {
		save_peak(loader, index);
		const struct profile_site *site = &profile->sites.items[index];
		profile->heaps.items[site->heap].peak_bytes += site->peak_bytes;
	}
}
