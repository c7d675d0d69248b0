// Reads packets, keeps the state of their sequences and hands each payload to its loader.
#include "report/loader.h"
#include "trace.pb-c.h"
#include "trace/packet_reader.h"

#include <errno.h>
#include <inttypes.h>

#define FORMAT_VERSION 1
#define DEFAULT_HISTORY_LIMIT (UINT64_C(1) << 20)
#define MAX_VALUE_SUM (UINT64_C(1) << 60)

// Memory is bounded by a count of the things kept: names, frames, stacks, sites, threads and so on.
#define BASE_ENTRIES (UINT64_C(4) << 20)
#define ENTRIES_PER_FILE_BYTE 8
#define MAX_ENTRIES (UINT64_C(1) << 30)
#define SEQUENCE_ENTRIES 32

enum {
	PACKET_PROCESS_TREE = 2,
	PACKET_CLOCK_SNAPSHOT = 6,
	PACKET_TIMESTAMP = 8,
	PACKET_SEQUENCE = 10,
	PACKET_INTERNED_DATA = 12,
	PACKET_FLAGS = 13,
	PACKET_PROFILE = 37,
	PACKET_PREVIOUS_DROPPED = 42,
	PACKET_CLOCK = 58,
	PACKET_DEFAULTS = 59,
	PACKET_MODULE_SYMBOLS = 61,
	PACKET_PERF_SAMPLE = 66,
	PACKET_NOTES = 9000,
	PACKET_CPU_USAGE = 9002,
	PACKET_MEMORY = 9003,
};
enum {
	DEFAULTS_PERF_SAMPLE = 12,
	DEFAULTS_CLOCK = 58
};

struct envelope {
	uint64_t timestamp, clock, sequence, flags;
	bool follows_gap;
	struct field interned, defaults, payload;
};

const char *loader_text(struct loader *loader, const struct field *text)
{
	return interner_get(&loader->stacks.strings, stack_reader_string(&loader->stacks, text));
}

void loader_see_time(struct loader *loader, uint64_t time_ns)
{
	if (time_ns && (!loader->first_ns || time_ns < loader->first_ns))
		loader->first_ns = time_ns;
	loader->last_ns = MAX(loader->last_ns, time_ns);
}

bool loader_admit(struct loader *loader, uint64_t magnitude)
{
	if (magnitude > MAX_VALUE_SUM - loader->value_sum) {
		loader->profile->damaged_records++;
		return false;
	}
	loader->value_sum += magnitude;
	return true;
}

uint32_t loader_stack(struct loader *loader, struct sequence *sequence, uint64_t callstack_id)
{
	if (loader->options->without_stacks)
		return 0;
	uint32_t node = stack_reader_resolve(&loader->stacks, &sequence->tables, callstack_id);
	if (node != STACK_UNDEFINED)
		return node;
	loader->profile->damaged_records++;
	return stack_reader_marker(&loader->stacks, "[stack missing]");
}

static void open_envelope(const struct packet *packet, struct envelope *ret)
{
	*ret = (struct envelope){ 0 };
	struct fields fields = fields_of(packet->bytes, packet->size);
	for (struct field field; fields_next(&fields, &field);) {
		switch (field.number) {
		case PACKET_TIMESTAMP:
			ret->timestamp = field.value;
			break;
		case PACKET_CLOCK:
			ret->clock = field.value;
			break;
		case PACKET_SEQUENCE:
			ret->sequence = field.value;
			break;
		case PACKET_FLAGS:
			ret->flags = field.value;
			break;
		case PACKET_PREVIOUS_DROPPED:
			ret->follows_gap = field.value;
			break;
		case PACKET_INTERNED_DATA:
			ret->interned = field;
			break;
		case PACKET_DEFAULTS:
			ret->defaults = field;
			break;
		case PACKET_PROCESS_TREE:
		case PACKET_CLOCK_SNAPSHOT:
		case PACKET_PROFILE:
		case PACKET_MODULE_SYMBOLS:
		case PACKET_PERF_SAMPLE:
		case PACKET_NOTES:
		case PACKET_CPU_USAGE:
		case PACKET_MEMORY:
			ret->payload = field;
			break;
		default:
			break;
		}
	}
}

static struct sequence *update_sequence(struct loader *loader, const struct envelope *envelope)
{
	struct map_entry *entry = map_insert(&loader->sequences, envelope->sequence);
	if (!entry->pointer) {
		entry->pointer = NEW(struct sequence);
		stack_reader_spend(&loader->stacks, SEQUENCE_ENTRIES);
	}
	struct sequence *sequence = entry->pointer;
	bool cleared = envelope->flags & TRACE__SEQUENCE_FLAG__STATE_CLEARED;
	// The service also marks the first packet of every sequence as following a gap.
	if (envelope->follows_gap && sequence->started) {
		sequence->gaps++;
		sequence->valid = false;
	}
	if (cleared || !sequence->started) {
		load_heap_discard(sequence);
		stack_reader_forget(&loader->stacks, &sequence->tables);
		sequence->serial = ++loader->sequence_serial;
		sequence->clock = 0;
		sequence->valid = cleared;
	}
	sequence->started = true;
	if (envelope->defaults.number) {
		sequence->clock = fields_find(&envelope->defaults, DEFAULTS_CLOCK).value;
		struct field sampling = fields_find(&envelope->defaults, DEFAULTS_PERF_SAMPLE);
		if (sampling.number)
			load_cpu_defaults(loader, sequence, &sampling);
	}
	if (envelope->interned.number && !loader->options->without_stacks)
		stack_reader_add_interned(&loader->stacks, &sequence->tables, &envelope->interned);
	return sequence;
}

static void load_packet(struct loader *loader, const struct packet *packet)
{
	struct envelope envelope;
	open_envelope(packet, &envelope);
	struct sequence *sequence = update_sequence(loader, &envelope);
	const struct field *payload = &envelope.payload;
	uint64_t time_ns = loader->last_ns;
	if (envelope.timestamp)
		time_ns = clock_reader_convert(&loader->clocks,
					       envelope.clock ? envelope.clock : sequence->clock,
					       envelope.timestamp);
	switch (payload->number) {
	case PACKET_CLOCK_SNAPSHOT:
		loader_see_time(loader, clock_reader_add(&loader->clocks, payload));
		break;
	case PACKET_PROCESS_TREE:
		load_process_tree(loader, payload, time_ns);
		break;
	case PACKET_MODULE_SYMBOLS:
		if (!loader->options->without_stacks)
			stack_reader_add_symbols(&loader->stacks, payload);
		break;
	case PACKET_PROFILE:
		sequence->has_profile = true;
		load_heap_packet(loader, sequence, payload, time_ns);
		break;
	case PACKET_PERF_SAMPLE:
		sequence->has_profile = loader->profile->cpu.recorded = true;
		// The gap may have hidden a clearing, after which ids mean something else.
		if (!sequence->valid && (envelope.flags & TRACE__SEQUENCE_FLAG__NEEDS_STATE))
			loader->profile->cpu.lost++;
		else
			load_cpu_sample(loader, sequence, payload, time_ns);
		break;
	case PACKET_CPU_USAGE:
		load_cpu_usage(loader, sequence, payload);
		break;
	case PACKET_MEMORY:
		loader_see_time(loader, time_ns);
		if (!memory_history_add(&loader->profile->memory, payload->bytes, payload->size,
					time_ns))
			loader->profile->damaged_records++;
		break;
	case PACKET_NOTES:
		load_notes(loader, payload, time_ns);
		break;
	default:
		break;
	}
}

static void finish_sequences(struct loader *loader)
{
	struct profile *profile = loader->profile;
	// A dump without its end would spoil the last whole one, but is better than none.
	bool wants_partial_dumps = !profile->snapshots.count;
	MAP_EACH(entry, &loader->sequences) {
		struct sequence *sequence = entry->pointer;
		if (sequence->pending.count && profile->file_state == PROFILE_FILE_COMPLETE)
			profile->file_state = PROFILE_FILE_UNFINISHED;
		if (wants_partial_dumps)
			load_heap_commit(loader, sequence);
		if (sequence->has_profile)
			profile->dropped_packets += sequence->gaps;
		profile->cpu.used_ns += sequence->cpu_used_ns;
		load_heap_discard(sequence);
		stack_reader_forget(&loader->stacks, &sequence->tables);
	}
}

static void rebase(const struct loader *loader, uint64_t *time_ns)
{
	*time_ns = MIN(MAX(*time_ns, loader->first_ns), loader->last_ns) - loader->first_ns;
}

static void rebase_times(struct loader *loader)
{
	struct profile *profile = loader->profile;
	profile->duration_ns = loader->last_ns - loader->first_ns;
	if (loader->clocks.known[TRACE__CLOCK_ID__REALTIME])
		profile->start_realtime_ns =
			loader->first_ns - loader->clocks.to_boottime[TRACE__CLOCK_ID__REALTIME];
	VEC_EACH(process, &profile->processes) {
		rebase(loader, &process->start_ns);
		rebase(loader, &process->end_ns);
	}
	VEC_EACH(heap, &profile->heaps)
		rebase(loader, &heap->peak_ns);
	VEC_EACH(level, &profile->levels)
		rebase(loader, &level->time_ns);
	VEC_EACH(snapshot, &profile->snapshots)
		rebase(loader, &snapshot->time_ns);
	VEC_EACH(sample, &profile->cpu_samples)
		rebase(loader, &sample->time_ns);
	VEC_EACH(reading, &profile->memory.readings)
		rebase(loader, &reading->time_ns);
	VEC_EACH(kill, &profile->memory.kills)
		rebase(loader, &kill->time_ns);
}

static struct error *refuse_foreign(const struct loader *loader, const struct packet_reader *reader)
{
	const char *path = loader->profile->path;
	if (!packet_reader_file_bytes(reader) && !packet_reader_problem(reader))
		return error_hint(error_create("%s is empty", path),
				  "make a recording with: cairn record -- COMMAND");
	const char *kind = packet_reader_guess_kind(reader);
	enum packet_end end = packet_reader_end(reader);
	if (!kind && end != PACKET_END_DAMAGED && end != PACKET_END_CLEAN)
		return error_create("cannot read %s: %s", path, packet_reader_problem(reader));
	return error_hint(
		error_create("%s is not a recording%s%s", path, kind ? ": it seems to be " : "",
			     kind ? kind : ""),
		"cairn reads the Perfetto traces of cairn record, heapprofd and traced_perf");
}

static struct error *refuse_too_large(const struct loader *loader)
{
	return error_create("cannot read %s: it passes the limit of %" PRIu64 " names, frames and "
			    "stacks, plus %d for each byte of the file",
			    loader->profile->path, BASE_ENTRIES, ENTRIES_PER_FILE_BYTE);
}

static struct error *read_packets(struct loader *loader, struct packet_reader *reader)
{
	struct profile *profile = loader->profile;
	bool has_packets = false;
	for (struct packet packet; packet_reader_next(reader, &packet);) {
		loader->stacks.entry_limit =
			MIN(BASE_ENTRIES + ENTRIES_PER_FILE_BYTE * packet_reader_file_bytes(reader),
			    MAX_ENTRIES);
		load_packet(loader, &packet);
		if (!stack_reader_spend(&loader->stacks, 0))
			return refuse_too_large(loader);
		if (loader->stacks.met_too_deep)
			return error_create(
				"cannot read %s: a stack is deeper than the limit of %d frames",
				profile->path, STACK_MAX_DEPTH);
		has_packets |= packet.size != 0;
	}
	const char *problem = packet_reader_problem(reader);
	// Text that begins with an empty line can pass for a packet or two.
	if (!has_packets || (problem && !loader->last_ns && packet_reader_guess_kind(reader)))
		return refuse_foreign(loader, reader);
	if (packet_reader_end(reader) == PACKET_END_LIMIT)
		return error_create("cannot read %s: %s", profile->path, problem);
	if (loader->format_version > FORMAT_VERSION)
		return error_hint(
			error_create("%s has format version %" PRIu64 "; this cairn reads "
				     "version %d",
				     profile->path, loader->format_version, FORMAT_VERSION),
			"read it with the cairn that recorded it, or a later one");
	profile->file_bytes = packet_reader_file_bytes(reader);
	if (problem) {
		profile->file_state = PROFILE_FILE_CUT;
		profile->file_problem = interner_get(&loader->stacks.strings,
						     intern_text(&loader->stacks.strings, problem));
	} else if (loader->has_start_note && !loader->has_end_note) {
		profile->file_state = PROFILE_FILE_UNFINISHED;
	}
	return NULL;
}

static struct error *load_all(struct loader *loader, struct packet_reader *reader)
{
	struct error *err = read_packets(loader, reader);
	finish_sequences(loader);
	if (err)
		return err;
	load_heap_finish(loader);
	load_processes_finish(loader);
	rebase_times(loader);
	err = load_stacks_finish(loader);
	if (!err && !stack_reader_spend(&loader->stacks, 0))
		return refuse_too_large(loader);
	return err;
}

static void loader_deinit(struct loader *loader)
{
	MAP_EACH(entry, &loader->sequences)
		free(entry->pointer);
	map_deinit(&loader->sequences);
	stack_reader_deinit(&loader->stacks);
	map_deinit(&loader->process_by_program);
	map_deinit(&loader->thread_by_id);
	map_deinit(&loader->task_by_id);
	map_deinit(&loader->heap_by_name);
	interner_deinit(&loader->site_keys);
	interner_deinit(&loader->counter_keys);
	VEC_FREE(&loader->tasks);
	VEC_FREE(&loader->process_events);
	VEC_FREE(&loader->spans);
	VEC_FREE(&loader->heap_states);
	VEC_FREE(&loader->site_epochs);
	VEC_FREE(&loader->counters);
}

// Destroys the reader.
static struct error *load_from(struct packet_reader *reader, const char *path,
			       const struct profile_options *options, struct profile **ret)
{
	static const struct profile_options default_options;
	CLEANUP(drop_profile) struct profile *profile = NEW(struct profile);
	struct loader loader = { .profile = profile,
				 .options = options ? options : &default_options };
	loader.change_limit = loader.sample_limit = loader.options->history_limit
							    ? loader.options->history_limit
							    : DEFAULT_HISTORY_LIMIT;
	stack_reader_init(&loader.stacks);
	profile->path =
		interner_get(&loader.stacks.strings, intern_text(&loader.stacks.strings, path));
	profile->command = "";
	profile->cpu.event = "";

	struct error *err = load_all(&loader, reader);
	profile->storage = NEW(struct profile_storage);
	profile->storage->strings = loader.stacks.strings;
	loader.stacks.strings = (struct interner){ 0 };
	loader_deinit(&loader);
	packet_reader_destroy(reader);
	if (!err)
		*ret = take_ptr(&profile);
	return err;
}

struct error *profile_load(const char *path, const struct profile_options *options,
			   struct profile **ret)
{
	struct packet_reader *reader;
	struct error *err = packet_reader_open(path, &reader);
	if (err && err->errnum == ENOENT)
		error_hint(err, "name a recording, or make one with: cairn record -- COMMAND");
	bool is_standard_input = !strcmp(path, "-");
	err = err ?: load_from(reader, is_standard_input ? "standard input" : path, options, ret);
	if (!err)
		(*ret)->is_from_standard_input = is_standard_input;
	return err;
}

struct error *profile_load_memory(const void *bytes, size_t size,
				  const struct profile_options *options, struct profile **ret)
{
	return load_from(packet_reader_from_memory(bytes, size), "the recording", options, ret);
}

void profile_destroy(struct profile *profile)
{
	if (!profile)
		return;
	VEC_FREE(&profile->mappings);
	VEC_FREE(&profile->functions);
	VEC_FREE(&profile->frames);
	VEC_FREE(&profile->stacks);
	VEC_FREE(&profile->processes);
	VEC_FREE(&profile->threads);
	VEC_FREE(&profile->heaps);
	VEC_FREE(&profile->sites);
	VEC_FREE(&profile->levels);
	VEC_FREE(&profile->snapshots);
	VEC_FREE(&profile->changes);
	VEC_FREE(&profile->cpu_samples);
	VEC_FREE(&profile->messages);
	memory_history_deinit(&profile->memory);
	interner_deinit(&profile->storage->strings);
	free(profile->storage);
	free(profile);
}
