// The gzipped protobuf that pprof reads, with the sample types of Go's own profiles.
#include "report/format.h"

#include "base/file.h"
#include "base/intern.h"
#include "report/tables.h"
#include "trace/wire.h"

#include "pprof.pb-c.h"

#include <zlib.h>

// The repeated fields of Profile, which are encoded as they are met.
enum {
	FIELD_SAMPLE_TYPE = 1,
	FIELD_SAMPLE = 2,
	FIELD_MAPPING = 3,
	FIELD_LOCATION = 4,
	FIELD_FUNCTION = 5,
	FIELD_STRING = 6,
};

enum {
	MAX_COLUMNS = 6
};

enum quantity {
	VALUE,
	BLOCKS,
	EVENTS
};

struct column {
	const char *type, *unit;
	enum metric metric;
	enum quantity quantity;
};

struct row {
	uint32_t thread, stack;
	int64_t values[MAX_COLUMNS];
};

struct pprof {
	const struct profile *profile;
	struct buf encoded;
	struct interner strings, functions, locations;
	struct map mappings;   // Their ids, by the profile's index.
	uint32_t *location_at; // By stack: the id of its innermost location, or 0.
	VEC(struct column) columns;
	size_t default_column;
	struct map row_numbers; // From 1, by thread and stack.
	VEC(struct row) rows;
	uint64_t from_ns, to_ns;
};

static int64_t string_id(struct pprof *pprof, const char *text)
{
	bool added;
	uint32_t id = intern(&pprof->strings, text, strlen(text), &added);
	if (added)
		wire_bytes(&pprof->encoded, FIELD_STRING, text, strlen(text));
	return id;
}

static uint64_t mapping_id(struct pprof *pprof, uint32_t index)
{
	struct map_entry *entry = map_insert(&pprof->mappings, index);
	if (entry->value)
		return entry->value;
	entry->value = pprof->mappings.count;
	const struct profile_mapping *mapping = &pprof->profile->mappings.items[index];
	Pprof__Mapping message = PPROF__MAPPING__INIT;
	message.id = entry->value;
	message.memory_start = mapping->start;
	message.memory_limit = mapping->end;
	message.file_offset = mapping->file_offset;
	message.filename = string_id(pprof, mapping->path);
	message.build_id = string_id(pprof, mapping->build_id);
	// Otherwise pprof would look for the binaries, and name the frames again.
	message.has_functions = message.has_filenames = true;
	message.has_line_numbers = message.has_inline_frames = true;
	wire_message(&pprof->encoded, FIELD_MAPPING, &message.base);
	return message.id;
}

static uint64_t function_id(struct pprof *pprof, const struct profile_frame *frame)
{
	const struct profile_function *function = &pprof->profile->functions.items[frame->function];
	const int64_t key[] = { frame->function, string_id(pprof, frame->file) };
	bool added;
	Pprof__Function message = PPROF__FUNCTION__INIT;
	message.id = intern(&pprof->functions, key, sizeof(key), &added) + 1;
	if (added) {
		message.name = string_id(pprof, function->name);
		// Given the same text twice, pprof strips what looks like parameters from it.
		if (strcmp(function->symbol, function->name) != 0)
			message.system_name = string_id(pprof, function->symbol);
		message.filename = key[1];
		wire_message(&pprof->encoded, FIELD_FUNCTION, &message.base);
	}
	return message.id;
}

static void add_location(struct pprof *pprof, uint64_t id, const uint32_t *frames, size_t count)
{
	const struct profile *profile = pprof->profile;
	CLEANUP(drop_free) Pprof__Line *lines = xcalloc(count, sizeof(*lines));
	CLEANUP(drop_vec) VEC(Pprof__Line *) list = { 0 };
	for (size_t i = 0; i < count; i++) {
		const struct profile_frame *frame = &profile->frames.items[frames[i]];
		pprof__line__init(&lines[i]);
		lines[i].function_id = function_id(pprof, frame);
		lines[i].line = frame->line;
		VEC_PUSH(&list, &lines[i]);
	}
	const struct profile_frame *physical = &profile->frames.items[frames[count - 1]];
	const struct profile_mapping *mapping = &profile->mappings.items[physical->mapping];
	Pprof__Location message = PPROF__LOCATION__INIT;
	message.id = id;
	message.mapping_id = mapping_id(pprof, physical->mapping);
	message.address =
		physical->address - mapping->load_bias - mapping->file_offset + mapping->start;
	message.n_line = count;
	message.line = list.items;
	wire_message(&pprof->encoded, FIELD_LOCATION, &message.base);
}

// A location is a frame with those inlined into it. Moves the stack past them.
static uint64_t take_location(struct pprof *pprof, uint32_t *stack)
{
	const struct profile *profile = pprof->profile;
	uint32_t *id = &pprof->location_at[*stack];
	CLEANUP(drop_vec) VEC(uint32_t) frames = { 0 };
	for (bool inlined = true; inlined && *stack;
	     *stack = profile->stacks.items[*stack].parent) {
		inlined = stack_frame(profile, *stack)->inlined;
		if (!*id)
			VEC_PUSH(&frames, profile->stacks.items[*stack].frame);
	}
	if (frames.count) {
		bool added;
		size_t size = frames.count * sizeof(*frames.items);
		*id = intern(&pprof->locations, frames.items, size, &added) + 1;
		if (added)
			add_location(pprof, *id, frames.items, frames.count);
	}
	return *id;
}

static Pprof__Label label_of(struct pprof *pprof, const char *key, const char *text, int64_t number)
{
	Pprof__Label label = PPROF__LABEL__INIT;
	label.key = string_id(pprof, key);
	label.str = string_id(pprof, text);
	label.num = number;
	return label;
}

static void add_sample(struct pprof *pprof, struct row *row)
{
	CLEANUP(drop_vec) VEC(uint64_t) locations = { 0 };
	for (uint32_t stack = row->stack; stack;)
		VEC_PUSH(&locations, take_location(pprof, &stack));

	const struct profile_thread *thread = &pprof->profile->threads.items[row->thread];
	const struct profile_process *process = &pprof->profile->processes.items[thread->process];
	Pprof__Label labels[] = {
		label_of(pprof, "process", process->name, 0),
		label_of(pprof, "pid", "", process->pid),
		label_of(pprof, "thread", thread->name, 0),
		label_of(pprof, "tid", "", thread->tid),
	};
	Pprof__Sample sample = PPROF__SAMPLE__INIT;
	sample.n_location_id = locations.count;
	sample.location_id = locations.items;
	sample.n_value = pprof->columns.count;
	sample.value = row->values;
	sample.n_label = thread->tid ? 4 : 2;
	sample.label = (Pprof__Label *[]){ &labels[0], &labels[1], &labels[2], &labels[3] };
	wire_message(&pprof->encoded, FIELD_SAMPLE, &sample.base);
}

static void add_column(struct pprof *pprof, struct column column, enum metric asked)
{
	if (column.metric == asked)
		pprof->default_column = pprof->columns.count;
	VEC_PUSH(&pprof->columns, column);
}

// "In use" is what is live at the end, at the peak or more than before, as the metric says.
static void choose_heap_columns(struct pprof *pprof, enum metric metric)
{
	add_column(pprof, (struct column){ "alloc_objects", "count", METRIC_ALLOC_COUNT, VALUE },
		   metric);
	add_column(pprof, (struct column){ "alloc_space", "bytes", METRIC_ALLOCATED, VALUE },
		   metric);
	struct column objects = { "inuse_objects", "count", METRIC_LIVE_COUNT, VALUE };
	struct column space = { "inuse_space", "bytes", METRIC_LIVE, VALUE };
	if (metric == METRIC_PEAK || metric == METRIC_GROWTH) {
		objects.metric = space.metric = metric;
		objects.quantity = BLOCKS;
	}
	add_column(pprof, objects, metric);
	add_column(pprof, space, metric);
	if (metric != METRIC_TEMPORARY && metric != METRIC_TEMPORARY_COUNT)
		return;
	add_column(pprof,
		   (struct column){ "temporary_objects", "count", METRIC_TEMPORARY_COUNT, VALUE },
		   metric);
	add_column(pprof, (struct column){ "temporary_space", "bytes", METRIC_TEMPORARY, VALUE },
		   metric);
}

static void choose_cpu_columns(struct pprof *pprof)
{
	const struct profile *profile = pprof->profile;
	add_column(pprof, (struct column){ "samples", "count", METRIC_CPU, VALUE }, METRIC_CPU);
	bool has_events = false;
	VEC_EACH(sample, &profile->cpu_samples)
		has_events |= sample->events != 0;
	struct column events = { profile->cpu.event, "count", METRIC_CPU, EVENTS };
	if (profile->cpu.is_time)
		events = (struct column){ "cpu", "nanoseconds", METRIC_CPU, EVENTS };
	if (has_events)
		add_column(pprof, events, METRIC_CPU);
}

static struct error *fill_column(struct pprof *pprof, const struct query *query, size_t index)
{
	const struct column *column = &pprof->columns.items[index];
	CLEANUP(selection_deinit) struct selection selection = { 0 };
	struct error *err = query_run_metric(pprof->profile, query, column->metric, &selection);
	if (err)
		return err;
	VEC_EACH(item, &selection.stacks) {
		// Otherwise malloc or operator new would have all of pprof's "flat" column.
		uint32_t stack = selection_self_stack(&selection, item->stack);
		struct map_entry *number =
			map_insert(&pprof->row_numbers, (uint64_t)item->thread << 32 | stack);
		if (!number->value) {
			VEC_PUSH(&pprof->rows,
				 (struct row){ .thread = item->thread, .stack = stack });
			number->value = pprof->rows.count;
		}
		const int64_t quantities[] = { item->value, item->blocks, (int64_t)item->events };
		int64_t *value = &pprof->rows.items[number->value - 1].values[index];
		*value = (int64_t)((uint64_t)*value + (uint64_t)quantities[column->quantity]);
	}
	if (!index) {
		pprof->from_ns = selection.from_ns;
		pprof->to_ns = selection.to_ns;
	}
	return NULL;
}

// pprof takes the first mapping for the program. That is where the outermost frames are.
static void add_main_mapping(struct pprof *pprof)
{
	const struct profile *profile = pprof->profile;
	VEC_EACH(row, &pprof->rows) {
		uint32_t root = row->stack;
		while (profile->stacks.items[root].parent)
			root = profile->stacks.items[root].parent;
		if (!root)
			continue;
		uint32_t mapping = stack_frame(profile, root)->mapping;
		const char *path = profile->mappings.items[mapping].path;
		if (*path == '/' && !strstr(path_base_name(path), ".so")) {
			mapping_id(pprof, mapping);
			return;
		}
	}
}

static Pprof__ValueType value_type(struct pprof *pprof, const char *type, const char *unit)
{
	Pprof__ValueType message = PPROF__VALUE_TYPE__INIT;
	message.type = string_id(pprof, type);
	message.unit = string_id(pprof, unit);
	return message;
}

static void add_header(struct pprof *pprof, enum metric metric)
{
	const struct profile *profile = pprof->profile;
	VEC_EACH(column, &pprof->columns) {
		Pprof__ValueType type = value_type(pprof, column->type, column->unit);
		wire_message(&pprof->encoded, FIELD_SAMPLE_TYPE, &type.base);
	}
	Pprof__Profile header = PPROF__PROFILE__INIT;
	Pprof__ValueType period_type = value_type(pprof, "space", "bytes");
	if (metric == METRIC_CPU) {
		const struct column *last = &VEC_LAST(&pprof->columns);
		period_type = value_type(pprof, last->type, last->unit);
		if (profile->cpu.is_time && profile->cpu.frequency_hz)
			header.period = (int64_t)(1000000000 / profile->cpu.frequency_hz);
	} else if (profile->heaps.count) {
		header.period = (int64_t)profile->heaps.items[0].first_interval;
	}
	header.period_type = &period_type;
	header.default_sample_type =
		string_id(pprof, pprof->columns.items[pprof->default_column].type);
	if (profile->start_realtime_ns)
		header.time_nanos = (int64_t)(profile->start_realtime_ns + pprof->from_ns);
	header.duration_nanos = (int64_t)(MIN(pprof->to_ns, profile->duration_ns) -
					  MIN(pprof->from_ns, profile->duration_ns));
	int64_t comment = string_id(pprof, profile->command);
	header.comment = &comment;
	header.n_comment = comment != 0;
	wire_fields(&pprof->encoded, &header.base);
}

static void write_gzipped(const struct buf *bytes, FILE *out)
{
	enum {
		GZIP_WINDOW_BITS = MAX_WBITS + 16,
		MEMORY_LEVEL = 8
	};
	z_stream stream = { .next_in = (Bytef *)bytes->data };
	if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS, MEMORY_LEVEL,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		alloc_fail();
	for (int status = Z_OK; status == Z_OK;) {
		Bytef chunk[1 << 14];
		size_t left = bytes->size - stream.total_in;
		stream.avail_in = (uInt)MIN(left, GIB);
		stream.next_out = chunk;
		stream.avail_out = sizeof(chunk);
		status = deflate(&stream, left > GIB ? Z_NO_FLUSH : Z_FINISH);
		fwrite(chunk, 1, sizeof(chunk) - stream.avail_out, out);
	}
	deflateEnd(&stream);
}

static void pprof_deinit(struct pprof *pprof)
{
	buf_deinit(&pprof->encoded);
	interner_deinit(&pprof->strings);
	interner_deinit(&pprof->functions);
	interner_deinit(&pprof->locations);
	map_deinit(&pprof->mappings);
	map_deinit(&pprof->row_numbers);
	free(pprof->location_at);
	VEC_FREE(&pprof->columns);
	VEC_FREE(&pprof->rows);
}

struct error *report_write_pprof(const struct report *report, FILE *out)
{
	const struct profile *profile = report->profile;
	CLEANUP(pprof_deinit)
	struct pprof pprof = {
		.profile = profile,
		.location_at = xcalloc(profile->stacks.count, sizeof(uint32_t)),
	};
	enum metric metric = report->query->metric ?: query_default_metric(profile);
	if (metric == METRIC_CPU)
		choose_cpu_columns(&pprof);
	else
		choose_heap_columns(&pprof, metric);
	for (size_t i = 0; i < pprof.columns.count; i++) {
		struct error *err = fill_column(&pprof, report->query, i);
		if (err)
			return err;
	}
	string_id(&pprof, ""); // It must be string 0.
	add_header(&pprof, metric);
	add_main_mapping(&pprof);
	VEC_EACH(row, &pprof.rows)
		add_sample(&pprof, row);
	write_gzipped(&pprof.encoded, out);
	return NULL;
}
