#include "trace/stack_writer.h"

#include "trace/frames_internal.h"
#include "trace/wire.h"

enum {
	FIELD_INTERNED_DATA = 12,
	FIELD_SEQUENCE_FLAGS = 13,
	// Of InternedData.
	FIELD_FUNCTION_NAMES = 5,
	FIELD_FRAMES = 6,
	FIELD_CALLSTACKS = 7,
	FIELD_BUILD_IDS = 16,
	FIELD_MAPPING_PATHS = 17,
	FIELD_MAPPINGS = 19,
};

typedef VEC(bool) number_set;

// A name, module or frame has its number in the frame table, plus one, for an id. A module's path
// and build id share its id.
struct stack_writer {
	struct frame_table *table;
	struct stack_trie *trie;
	struct stack_watcher watcher;
	struct sequence *sequence;
	pid_t last_pid;

	number_set written_names, written_modules, written_frames;
	VEC(uint64_t) stack_ids; // By slot; 0 if it has none yet.
	uint64_t last_stack_id;
	bool has_stack_zero;

	struct buf definitions; // The fields of an InternedData.
	VEC(const struct frame *) uncommitted;
	VEC(const struct frame *) stack_frames; // Scratch.
	VEC(uint64_t) frame_ids;		// Scratch.
};

// Returns whether the number is new to the set.
static bool add_number(number_set *set, uint32_t number)
{
	if (number >= set->count)
		VEC_RESIZE(set, (size_t)number + 1);
	bool added = !set->items[number];
	set->items[number] = true;
	return added;
}

static void define_string(struct stack_writer *writer, uint32_t field, uint64_t id,
			  const void *bytes, size_t size)
{
	Trace__InternedString string = TRACE__INTERNED_STRING__INIT;
	PB_SET(&string, iid, id);
	PB_SET(&string, str, ((ProtobufCBinaryData){ .len = size, .data = (uint8_t *)bytes }));
	wire_message(&writer->definitions, field, &string.base);
}

static uint64_t module_id(struct stack_writer *writer, const struct module *module)
{
	uint64_t id = (uint64_t)module->number + 1;
	if (!add_number(&writer->written_modules, module->number))
		return id;
	Trace__Mapping mapping = TRACE__MAPPING__INIT;
	PB_SET(&mapping, iid, id);
	PB_SET(&mapping, start, module->start);
	PB_SET(&mapping, end, module->end);
	PB_SET(&mapping, start_offset, 0);
	PB_SET(&mapping, exact_offset, module->file_offset);
	PB_SET(&mapping, load_bias, module->start - module->file_offset);
	PB_SET(&mapping, build_id, module->build_id.size ? id : 0);
	if (module->build_id.size)
		define_string(writer, FIELD_BUILD_IDS, id, module->build_id.bytes,
			      module->build_id.size);
	if (*module->path) {
		define_string(writer, FIELD_MAPPING_PATHS, id, module->path, strlen(module->path));
		mapping.n_path_string_ids = 1;
		mapping.path_string_ids = &id;
	}
	wire_message(&writer->definitions, FIELD_MAPPINGS, &mapping.base);
	return id;
}

static uint64_t name_id(struct stack_writer *writer, struct frame_name name)
{
	if (!name.text)
		return 0;
	uint64_t id = (uint64_t)name.number + 1;
	if (add_number(&writer->written_names, name.number))
		define_string(writer, FIELD_FUNCTION_NAMES, id, name.text, strlen(name.text));
	return id;
}

static uint64_t frame_id(struct stack_writer *writer, const struct frame *frame)
{
	uint64_t id = (uint64_t)frame->number + 1;
	if (!add_number(&writer->written_frames, frame->number))
		return id;
	Trace__Frame message = TRACE__FRAME__INIT;
	PB_SET(&message, iid, id);
	struct frame_name name = frame_symbol(writer->table, frame);
	PB_SET(&message, function_name_id, name_id(writer, name));
	PB_SET(&message, mapping_id, module_id(writer, frame->module));
	PB_SET(&message, rel_pc, frame->rel_pc);
	PB_SET_NONZERO(&message, cairn_role, frame->module->role);
	PB_SET_NONZERO(&message, cairn_function_offset, name.function_offset);
	wire_message(&writer->definitions, FIELD_FRAMES, &message.base);
	VEC_PUSH(&writer->uncommitted, frame);
	return id;
}

static void note_process(struct stack_writer *writer, pid_t pid)
{
	if (pid != writer->last_pid)
		frame_table_note_process(writer->table, pid);
	writer->last_pid = pid;
}

static void define_stack(struct stack_writer *writer, uint64_t id, uint64_t *frame_ids,
			 size_t count)
{
	Trace__Callstack callstack = TRACE__CALLSTACK__INIT;
	PB_SET(&callstack, iid, id);
	callstack.n_frame_ids = count;
	callstack.frame_ids = frame_ids;
	wire_message(&writer->definitions, FIELD_CALLSTACKS, &callstack.base);
}

void stack_writer_allow_none(struct stack_writer *writer)
{
	if (writer->has_stack_zero)
		return;
	writer->has_stack_zero = true;
	uint64_t frame = frame_id(writer, frame_cut(writer->table, "NO_STACK"));
	define_stack(writer, 0, &frame, 1);
}

uint64_t stack_writer_define(struct stack_writer *writer, const struct frame *const *frames,
			     size_t count, pid_t pid)
{
	note_process(writer, pid);
	writer->frame_ids.count = 0;
	if (!count) // Perfetto takes no empty stack.
		VEC_PUSH(&writer->frame_ids, frame_id(writer, frame_cut(writer->table, "UNKNOWN")));
	while (count)
		VEC_PUSH(&writer->frame_ids, frame_id(writer, frames[--count]));

	define_stack(writer, ++writer->last_stack_id, writer->frame_ids.items,
		     writer->frame_ids.count);
	if (writer->definitions.size > PACKET_SPLIT_BYTES)
		stack_writer_flush(writer);
	return writer->last_stack_id;
}

uint64_t stack_writer_intern(struct stack_writer *writer, const struct stack *stack, pid_t pid)
{
	note_process(writer, pid);
	if (stack->slot >= writer->stack_ids.count)
		VEC_RESIZE(&writer->stack_ids, (size_t)stack->slot + 1);
	uint64_t *id = &writer->stack_ids.items[stack->slot];
	if (*id)
		return *id;
	writer->stack_frames.count = 0;
	for (; stack->caller; stack = stack->caller)
		VEC_PUSH(&writer->stack_frames, stack->frame);
	*id = stack_writer_define(writer, writer->stack_frames.items, writer->stack_frames.count,
				  pid);
	return *id;
}

static void forget_stack(struct stack_watcher *watcher, uint32_t slot)
{
	struct stack_writer *writer = CONTAINER_OF(watcher, struct stack_writer, watcher);
	if (slot < writer->stack_ids.count)
		writer->stack_ids.items[slot] = 0;
}

// Completes a packet with the definitions, and writes it.
static void write_definitions(struct stack_writer *writer, struct buf *packet,
			      Trace__SequenceFlag flag)
{
	wire_number(packet, FIELD_SEQUENCE_FLAGS, flag);
	wire_bytes(packet, FIELD_INTERNED_DATA, writer->definitions.data, writer->definitions.size);
	sequence_write(writer->sequence, packet->data, packet->size);
	writer->definitions.size = 0;
}

void stack_writer_flush(struct stack_writer *writer)
{
	if (!writer->definitions.size)
		return;
	CLEANUP(buf_deinit) struct buf packet = { 0 };
	write_definitions(writer, &packet, TRACE__SEQUENCE_FLAG__NEEDS_STATE);
}

void stack_writer_commit(struct stack_writer *writer)
{
	if (writer->uncommitted.count)
		frame_table_note_use(writer->table, writer->uncommitted.items,
				     writer->uncommitted.count);
	writer->uncommitted.count = 0;
}

static void forget_all(struct stack_writer *writer)
{
	VEC_FREE(&writer->written_names);
	VEC_FREE(&writer->written_modules);
	VEC_FREE(&writer->written_frames);
	VEC_FREE(&writer->stack_ids);
	VEC_FREE(&writer->uncommitted);
	buf_deinit(&writer->definitions);
	writer->has_stack_zero = false;
}

void stack_writer_clear(struct stack_writer *writer, const Trace__PacketDefaults *defaults)
{
	forget_all(writer);
	// Id 0 is the empty string, as in the traces of Perfetto's own profilers.
	define_string(writer, FIELD_BUILD_IDS, 0, "", 0);
	define_string(writer, FIELD_MAPPING_PATHS, 0, "", 0);
	define_string(writer, FIELD_FUNCTION_NAMES, 0, "", 0);

	Trace__Packet opening = packet_now();
	opening.trace_packet_defaults = (Trace__PacketDefaults *)defaults;
	CLEANUP(buf_deinit) struct buf packet = { 0 };
	wire_fields(&packet, &opening.base);
	write_definitions(writer, &packet, TRACE__SEQUENCE_FLAG__STATE_CLEARED);
}

struct stack_writer *stack_writer_create(struct frame_table *frames, struct stack_trie *trie,
					 struct sequence *sequence,
					 const Trace__PacketDefaults *defaults)
{
	struct stack_writer *writer = NEW(struct stack_writer);
	writer->table = frames;
	writer->trie = trie;
	writer->sequence = sequence;
	writer->watcher.released = forget_stack;
	if (trie)
		stack_trie_watch(trie, &writer->watcher);
	stack_writer_clear(writer, defaults);
	return writer;
}

void stack_writer_destroy(struct stack_writer *writer)
{
	if (!writer)
		return;
	if (writer->trie)
		stack_trie_unwatch(writer->trie, &writer->watcher);
	forget_all(writer);
	VEC_FREE(&writer->stack_frames);
	VEC_FREE(&writer->frame_ids);
	free(writer);
}
