#include "trace/stack_reader.h"

#include "base/buf.h"
#include "trace.pb-c.h"

enum {
	ID = 1,
	STRING_TEXT = 2,
	CALLSTACK_FRAME_IDS = 2
};
enum {
	SYMBOLS_PATH = 1,
	SYMBOLS_BUILD_ID,
	SYMBOLS_ADDRESSES
};
enum {
	ADDRESS_VALUE = 1,
	ADDRESS_LINES
};
enum {
	LINE_FUNCTION = 1,
	LINE_FILE,
	LINE_NUMBER,
	LINE_FIELDS
};
enum {
	MAPPING_BUILD_ID = 2,
	MAPPING_START_OFFSET,
	MAPPING_START,
	MAPPING_END,
	MAPPING_LOAD_BIAS,
	MAPPING_PATH_IDS,
	MAPPING_EXACT_OFFSET,
	MAPPING_FIELDS,
};
enum {
	FRAME_NAME = 2,
	FRAME_MAPPING,
	FRAME_ADDRESS,
	FRAME_FILE,
	FRAME_LINE,
	FRAME_KIND,
	FRAME_FIELDS,
	FRAME_ROLE = 1000,
	FRAME_FUNCTION_OFFSET,
};

#define FRAME_KIND_KERNEL 2
#define TEXT_BUILD_ID_BYTES 33
#define MAX_BUILD_ID_BYTES 64

// A table's value is a pointer to one of these, or once resolved an odd number.
struct definition {
	size_t size;
	uint8_t bytes[];
};

static bool is_resolved(const struct map_entry *entry)
{
	return entry->value & 1;
}

static struct field definition_of(const struct map_entry *entry)
{
	const struct definition *definition = entry->pointer;
	return (struct field){ .bytes = definition->bytes, .size = definition->size };
}

typedef uint32_t resolver(struct stack_reader *, struct interned_tables *, const struct field *);

// Resolvers add nothing to the tables, so the entry stays where it is.
static uint32_t look_up(struct stack_reader *reader, struct interned_tables *tables,
			enum interned_table table, uint64_t id, resolver *resolve)
{
	struct map_entry *entry = map_find(&tables->by_id[table], id);
	if (!entry)
		return STACK_UNDEFINED;
	if (!is_resolved(entry)) {
		struct field definition = definition_of(entry);
		uint32_t result = resolve(reader, tables, &definition);
		free(entry->pointer);
		entry->value = (uint64_t)result << 1 | 1;
	}
	return entry->value >> 1;
}

void stack_reader_init(struct stack_reader *reader)
{
	*reader = (struct stack_reader){ .entry_limit = SIZE_MAX };
	intern_text(&reader->strings, "");
	VEC_RESIZE(&reader->modules, 1);
	map_insert(&reader->module_by_names, 0)->value = 1;
	VEC_RESIZE(&reader->nodes, 1);
}

void stack_reader_deinit(struct stack_reader *reader)
{
	interner_deinit(&reader->strings);
	interner_deinit(&reader->locations);
	interner_deinit(&reader->symbol_keys);
	map_deinit(&reader->module_by_names);
	map_deinit(&reader->node_by_edge);
	VEC_FREE(&reader->modules);
	VEC_FREE(&reader->nodes);
	VEC_FREE(&reader->symbol_lines);
	VEC_FREE(&reader->lines);
	VEC_FREE(&reader->last_path);
}

uint32_t stack_reader_string(struct stack_reader *reader, const struct field *text)
{
	if (!text->size)
		return 0;
	size_t size = strnlen((const char *)text->bytes, MIN(text->size, STACK_MAX_NAME_BYTES));
	bool added;
	uint32_t string = intern(&reader->strings, text->bytes, size, &added);
	stack_reader_spend(reader, added ? 1 + size / 64 : 0);
	return string;
}

static void define(struct stack_reader *reader, struct map *table, const struct field *message)
{
	if (!stack_reader_spend(reader, 1 + message->size / 256))
		return;
	struct map_entry *entry = map_insert(table, fields_find(message, ID).value);
	if (entry->value)
		return;
	struct definition *definition = xmalloc(sizeof(*definition) + message->size);
	definition->size = message->size;
	memcpy(definition->bytes, message->bytes, message->size);
	entry->pointer = definition;
}

static void define_all(struct stack_reader *reader, struct interned_tables *tables,
		       const struct field *message, const uint32_t numbers[INTERNED_TABLE_COUNT])
{
	FIELDS_EACH(field, message) {
		for (size_t table = 0; table < INTERNED_TABLE_COUNT; table++) {
			if (numbers[table] == field.number)
				define(reader, &tables->by_id[table], &field);
		}
	}
}

void stack_reader_add_interned(struct stack_reader *reader, struct interned_tables *tables,
			       const struct field *message)
{
	static const uint32_t numbers[INTERNED_TABLE_COUNT] = {
		[INTERNED_FUNCTION_NAMES] = 5, [INTERNED_FRAMES] = 6,
		[INTERNED_CALLSTACKS] = 7,     [INTERNED_BUILD_IDS] = 16,
		[INTERNED_MAPPING_PATHS] = 17, [INTERNED_SOURCE_PATHS] = 18,
		[INTERNED_MAPPINGS] = 19,
	};
	define_all(reader, tables, message, numbers);
}

void stack_reader_add_legacy(struct stack_reader *reader, struct interned_tables *tables,
			     const struct field *message)
{
	static const uint32_t numbers[INTERNED_TABLE_COUNT] = {
		[INTERNED_LEGACY_STRINGS] = 1,
		[INTERNED_FRAMES] = 2,
		[INTERNED_CALLSTACKS] = 3,
		[INTERNED_MAPPINGS] = 4,
	};
	define_all(reader, tables, message, numbers);
}

void stack_reader_forget(struct stack_reader *reader, struct interned_tables *tables)
{
	for (size_t table = 0; table < INTERNED_TABLE_COUNT; table++) {
		MAP_EACH(entry, &tables->by_id[table]) {
			if (!is_resolved(entry))
				free(entry->pointer);
		}
		map_deinit(&tables->by_id[table]);
	}
	reader->last_tables = NULL;
}

// Strings are never resolved in place: the legacy table serves for text and for raw build ids.
static struct field find_string(const struct interned_tables *tables, enum interned_table table,
				uint64_t id)
{
	const struct map_entry *entry = map_find(&tables->by_id[table], id);
	if (!entry)
		entry = map_find(&tables->by_id[INTERNED_LEGACY_STRINGS], id);
	if (!entry)
		return (struct field){ 0 };
	struct field definition = definition_of(entry);
	return fields_find(&definition, STRING_TEXT);
}

static uint32_t optional_string(struct stack_reader *reader, const struct interned_tables *tables,
				enum interned_table table, const struct field *id)
{
	if (!id->number)
		return 0;
	struct field text = find_string(tables, table, id->value);
	return stack_reader_string(reader, &text);
}

static uint32_t build_id_string(struct stack_reader *reader, const struct field *raw)
{
	if (raw->size == TEXT_BUILD_ID_BYTES)
		return stack_reader_string(reader, raw);
	CLEANUP(buf_deinit) struct buf text = { 0 };
	for (size_t i = 0; i < MIN(raw->size, MAX_BUILD_ID_BYTES); i++)
		buf_printf(&text, "%02x", raw->bytes[i]);
	return intern_text(&reader->strings, buf_text(&text));
}

// Perfetto puts a slash before each component, also before "[vdso]" and "kernel".
static uint32_t path_string(struct stack_reader *reader, struct field path)
{
	if (path.size > 1 && path.bytes[0] == '/' &&
	    (path.bytes[1] == '[' || (path.size == 7 && !memcmp(path.bytes, "/kernel", 7)))) {
		path.bytes++;
		path.size--;
	}
	return stack_reader_string(reader, &path);
}

static uint32_t find_module(struct stack_reader *reader, uint32_t path, uint32_t build_id)
{
	struct map_entry *entry =
		map_insert(&reader->module_by_names, (uint64_t)path << 32 | build_id);
	if (!entry->value) {
		VEC_PUSH(&reader->modules,
			 (struct read_module){ .path = path, .build_id = build_id });
		entry->value = reader->modules.count;
	}
	return entry->value - 1;
}

static uint32_t join_path(struct stack_reader *reader, const struct interned_tables *tables,
			  const struct field *mapping)
{
	CLEANUP(buf_deinit) struct buf path = { 0 };
	FIELDS_EACH(field, mapping) {
		if (field.number != MAPPING_PATH_IDS || path.size > STACK_MAX_NAME_BYTES)
			continue;
		struct field part = find_string(tables, INTERNED_MAPPING_PATHS, field.value);
		if (part.size && part.bytes[0] != '/')
			buf_putc(&path, '/');
		buf_append(&path, part.bytes, MIN(part.size, STACK_MAX_NAME_BYTES));
	}
	return path_string(reader,
			   (struct field){ .bytes = (uint8_t *)path.data, .size = path.size });
}

static uint32_t resolve_mapping(struct stack_reader *reader, struct interned_tables *tables,
				const struct field *message)
{
	struct field mapping[MAPPING_FIELDS];
	fields_collect(message, mapping, MAPPING_FIELDS);
	struct field build_id = { 0 };
	if (mapping[MAPPING_BUILD_ID].number)
		build_id = find_string(tables, INTERNED_BUILD_IDS, mapping[MAPPING_BUILD_ID].value);
	uint32_t path = join_path(reader, tables, message);
	uint32_t index = find_module(reader, path, build_id_string(reader, &build_id));
	struct read_module *module = &reader->modules.items[index];
	if (!module->end) {
		module->start = mapping[MAPPING_START].value;
		module->end = mapping[MAPPING_END].value;
		module->file_offset = mapping[MAPPING_EXACT_OFFSET].value;
		module->load_bias = mapping[MAPPING_LOAD_BIAS].value;
	}
	return index;
}

static uint32_t role_of_foreign_frame(const struct stack_reader *reader,
				      const struct read_location *location, uint64_t kind)
{
	const char *path =
		interner_get(&reader->strings, reader->modules.items[location->module].path);
	if (kind == FRAME_KIND_KERNEL || !strcmp(path, "kernel"))
		return TRACE__FRAME_ROLE__KERNEL;
	if (!*path && !strncmp(interner_get(&reader->strings, location->name), "ERROR ", 6))
		return TRACE__FRAME_ROLE__CUT;
	return 0;
}

static uint32_t resolve_frame(struct stack_reader *reader, struct interned_tables *tables,
			      const struct field *message)
{
	struct field frame[FRAME_FIELDS];
	fields_collect(message, frame, FRAME_FIELDS);
	uint32_t module = look_up(reader, tables, INTERNED_MAPPINGS, frame[FRAME_MAPPING].value,
				  resolve_mapping);
	struct read_location location = {
		.address = frame[FRAME_ADDRESS].value,
		.module = module == STACK_UNDEFINED ? 0 : module,
		.name = optional_string(reader, tables, INTERNED_FUNCTION_NAMES,
					&frame[FRAME_NAME]),
		.file = optional_string(reader, tables, INTERNED_SOURCE_PATHS, &frame[FRAME_FILE]),
		.line = frame[FRAME_LINE].value,
		.role = fields_find(message, FRAME_ROLE).value,
	};
	if (!location.name)
		location.function_offset =
			MIN(fields_find(message, FRAME_FUNCTION_OFFSET).value, location.address);
	if (!location.role)
		location.role = role_of_foreign_frame(reader, &location, frame[FRAME_KIND].value);
	return intern(&reader->locations, &location, sizeof(location), NULL);
}

static uint32_t add_node(struct stack_reader *reader, struct read_node node)
{
	VEC_PUSH(&reader->nodes, node);
	stack_reader_spend(reader, 1);
	return reader->nodes.count - 1;
}

// Most nodes come straight after their parent. Those need no entry in the map.
static uint32_t find_child(struct stack_reader *reader, uint32_t parent, uint32_t location)
{
	struct read_node child = { parent, location };
	if (parent + 1 == reader->nodes.count)
		return add_node(reader, child);
	const struct read_node *next = &reader->nodes.items[parent + 1];
	if (next->parent == parent && next->location == location)
		return parent + 1;
	struct map_entry *entry =
		map_insert(&reader->node_by_edge, (uint64_t)parent << 32 | location);
	if (!entry->value)
		entry->value = add_node(reader, child);
	return entry->value;
}

static uint32_t resolve_callstack(struct stack_reader *reader, struct interned_tables *tables,
				  const struct field *message)
{
	if (!stack_reader_spend(reader, 0))
		return STACK_UNDEFINED;
	if (reader->last_tables != tables)
		reader->last_path.count = 0;
	reader->last_tables = tables;
	uint32_t node = 0;
	size_t depth = 0;
	FIELDS_EACH(id, message) {
		if (id.number != CALLSTACK_FRAME_IDS)
			continue;
		if (depth < reader->last_path.count &&
		    reader->last_path.items[depth].frame_id == id.value) {
			node = reader->last_path.items[depth++].node;
			continue;
		}
		uint32_t location =
			look_up(reader, tables, INTERNED_FRAMES, id.value, resolve_frame);
		reader->met_too_deep |= depth == STACK_MAX_DEPTH;
		if (location == STACK_UNDEFINED || depth == STACK_MAX_DEPTH)
			return STACK_UNDEFINED;
		node = find_child(reader, node, location);
		reader->last_path.count = depth++;
		VEC_PUSH(&reader->last_path, (struct path_step){ id.value, node });
	}
	return node ? node : STACK_UNDEFINED;
}

uint32_t stack_reader_resolve(struct stack_reader *reader, struct interned_tables *tables,
			      uint64_t callstack_id)
{
	return look_up(reader, tables, INTERNED_CALLSTACKS, callstack_id, resolve_callstack);
}

uint32_t stack_reader_marker(struct stack_reader *reader, const char *name)
{
	struct read_location location = {
		.name = intern_text(&reader->strings, name),
		.role = TRACE__FRAME_ROLE__CUT,
	};
	return find_child(reader, 0, intern(&reader->locations, &location, sizeof(location), NULL));
}

static void add_address(struct stack_reader *reader, uint32_t module, const struct field *message)
{
	struct line_range range = { .first = reader->lines.count };
	FIELDS_EACH(field, message) {
		struct field line[LINE_FIELDS];
		if (field.number != ADDRESS_LINES || !fields_collect(&field, line, LINE_FIELDS) ||
		    !stack_reader_spend(reader, 1))
			continue;
		VEC_PUSH(&reader->lines,
			 (struct read_line){
				 .function = stack_reader_string(reader, &line[LINE_FUNCTION]),
				 .file = stack_reader_string(reader, &line[LINE_FILE]),
				 .line = line[LINE_NUMBER].value,
			 });
		range.count++;
	}
	if (!range.count)
		return;
	if (range.count > STACK_MAX_INLINED) {
		range.first += range.count - STACK_MAX_INLINED;
		range.count = STACK_MAX_INLINED;
	}
	uint64_t key[] = { module, fields_find(message, ADDRESS_VALUE).value };
	uint32_t index = intern(&reader->symbol_keys, key, sizeof(key), NULL);
	VEC_RESIZE(&reader->symbol_lines, reader->symbol_keys.entries.count);
	reader->symbol_lines.items[index] = range;
}

void stack_reader_add_symbols(struct stack_reader *reader, const struct field *message)
{
	struct field build_id = fields_find(message, SYMBOLS_BUILD_ID);
	uint32_t path = path_string(reader, fields_find(message, SYMBOLS_PATH));
	uint32_t module = find_module(reader, path, build_id_string(reader, &build_id));
	stack_reader_spend(reader, 1);
	FIELDS_EACH(field, message) {
		if (field.number == SYMBOLS_ADDRESSES)
			add_address(reader, module, &field);
	}
}

size_t stack_reader_lines(const struct stack_reader *reader, const struct read_location *location,
			  const struct read_line **ret)
{
	uint64_t key[] = { location->module, location->address };
	uint32_t index = interner_find(&reader->symbol_keys, key, sizeof(key));
	if (index == INTERN_NONE)
		return 0;
	*ret = reader->lines.items + reader->symbol_lines.items[index].first;
	return reader->symbol_lines.items[index].count;
}
