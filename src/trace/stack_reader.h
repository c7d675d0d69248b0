// Turns the interned data of a trace's sequences into one set of modules, locations and stacks.
// Definitions are kept as they were written and resolved when a sample first uses them, because
// writers may send them in any order.
#pragma once

#include "base/intern.h"
#include "trace/fields.h"

#define STACK_MAX_DEPTH 65536
#define STACK_MAX_INLINED 64
#define STACK_MAX_NAME_BYTES 65536 // Longer strings are cut.
#define STACK_UNDEFINED UINT32_MAX

enum interned_table {
	INTERNED_FUNCTION_NAMES,
	INTERNED_BUILD_IDS,
	INTERNED_MAPPING_PATHS,
	INTERNED_SOURCE_PATHS,
	INTERNED_LEGACY_STRINGS,
	INTERNED_MAPPINGS,
	INTERNED_FRAMES,
	INTERNED_CALLSTACKS,
	INTERNED_TABLE_COUNT,
};

// What one sequence has defined. A zeroed one is empty.
struct interned_tables {
	struct map by_id[INTERNED_TABLE_COUNT];
};

// Strings are numbers in stack_reader.strings, where 0 is the empty one.
struct read_module {
	uint32_t path, build_id; // The build id is hexadecimal.
	uint64_t start, end, file_offset, load_bias;
};

// Has no padding, since it is a key.
struct read_location {
	uint64_t address;
	uint32_t module;
	uint32_t name, file, line;
	uint32_t role;		  // A Trace__FrameRole, or 0.
	uint32_t function_offset; // Without a name: how far the address lies into its function.
};

struct read_line {
	uint32_t function, file, line;
};

struct read_node {
	uint32_t parent, location;
};

struct line_range {
	uint32_t first, count;
};

struct path_step {
	uint64_t frame_id;
	uint32_t node;
};

struct stack_reader {
	struct interner strings;
	VEC(struct read_module) modules; // Module 0 is the unknown one.
	struct interner locations;	 // Of struct read_location.
	VEC(struct read_node) nodes;	 // A trie; node 0 is the empty stack.

	size_t entries;	    // Everything kept so far, to be held against the limit.
	size_t entry_limit; // Once it is passed, nothing more is kept.
	bool met_too_deep;  // A stack passed STACK_MAX_DEPTH, and was taken as undefined.

	struct map module_by_names, node_by_edge;
	struct interner symbol_keys;
	VEC(struct line_range) symbol_lines;
	VEC(struct read_line) lines;

	// Neighbouring stacks share most frames, which then need no look-up.
	const struct interned_tables *last_tables;
	VEC(struct path_step) last_path;
};

void stack_reader_init(struct stack_reader *reader);
void stack_reader_deinit(struct stack_reader *reader);

// Counts things that a caller keeps. Returns false if they pass the limit.
static inline bool stack_reader_spend(struct stack_reader *reader, size_t entries)
{
	reader->entries += entries;
	return reader->entries <= reader->entry_limit;
}

// Cut at the first NUL.
uint32_t stack_reader_string(struct stack_reader *reader, const struct field *text);

// Each takes the message of its name: InternedData, ProfilePacket and ModuleSymbols.
void stack_reader_add_interned(struct stack_reader *reader, struct interned_tables *tables,
			       const struct field *message);
void stack_reader_add_legacy(struct stack_reader *reader, struct interned_tables *tables,
			     const struct field *message);
void stack_reader_add_symbols(struct stack_reader *reader, const struct field *message);

void stack_reader_forget(struct stack_reader *reader, struct interned_tables *tables);

// The node of a callstack's innermost frame, or STACK_UNDEFINED.
uint32_t stack_reader_resolve(struct stack_reader *reader, struct interned_tables *tables,
			      uint64_t callstack_id);

// A stack of one frame with the role CUT.
uint32_t stack_reader_marker(struct stack_reader *reader, const char *name);

static inline const struct read_location *stack_reader_location(const struct stack_reader *reader,
								uint32_t location)
{
	return (const struct read_location *)(const void *)interner_get(&reader->locations,
									location);
}

// What ModuleSymbols said last of a location, innermost inlined function first.
size_t stack_reader_lines(const struct stack_reader *reader, const struct read_location *location,
			  const struct read_line **ret);
