#include "image/dwarf_unit.h"

#include "image/line_table.h"
#include "image/sorted.h"

#include <dwarf.h>

#define MAX_RANGES_PER_ENTRY (1 << 20)
#define MAX_RANGES_PER_LIST (1 << 24)
// Ranges in one list should not overlap; where they do, this many are looked past.
#define MAX_OVERLAPS 8

struct inlined_call {
	uint64_t die_offset;
	uint32_t caller; // Index of the call that it is inside; 0 stands for the function itself.
};

struct function {
	VEC(struct inlined_call) calls;
	range_list ranges; // Owned by calls, callers first.
};

struct dwarf_unit {
	struct dwarf_context *context;
	struct split_unit *split;
	struct dwarf_file *file; // The one with the unit's functions.
	Dwarf_Die root;
	bool searched_everywhere;
	uint64_t base_address;
	struct line_table *lines;
	range_list function_ranges; // Owned by offsets of entries.
	struct map functions;	    // By that offset.
	struct map paths;	    // By file number.
	struct map names;	    // By the address of the entry that has the name.
};

void range_list_add(range_list *list, Dwarf_Die *die, uint64_t owner, uint64_t base,
		    uint64_t code_start)
{
	Dwarf_Addr state, start, end;
	ptrdiff_t position = 0;
	for (int i = 0; i < MAX_RANGES_PER_ENTRY && list->count < MAX_RANGES_PER_LIST; i++) {
		position = dwarf_ranges(die, position, &state, &start, &end);
		if (position <= 0)
			return;
		uint64_t shift = start < base ? base : 0;
		if (start < end && start + shift >= code_start)
			VEC_PUSH(list, (struct code_range){ start + shift, end + shift, owner });
	}
}

const struct code_range *range_list_find(const range_list *list, uint64_t address)
{
	size_t end = SORTED_COUNT_UP_TO(list, address);
	for (size_t back = 1; back <= MIN(end, MAX_OVERLAPS); back++)
		if (address < list->items[end - back].end)
			return &list->items[end - back];
	return NULL;
}

// Functions can be anywhere: in namespaces, in Rust's types, in a lambda's class in a function.
// Most are in namespaces alone, and the rest of a unit is many times larger.
static bool visit_unit_entry(Dwarf_Die *die, unsigned depth, void *context)
{
	(void)depth;
	struct dwarf_unit *unit = context;
	int tag = dwarf_tag(die);
	if (tag == DW_TAG_subprogram &&
	    (dwarf_hasattr(die, DW_AT_low_pc) || dwarf_hasattr(die, DW_AT_ranges)))
		range_list_add(&unit->function_ranges, die, dwarf_dieoffset(die),
			       unit->base_address, unit->context->code_start);
	return unit->searched_everywhere || tag == DW_TAG_namespace;
}

static void index_functions(struct dwarf_unit *unit)
{
	unit->function_ranges.count = 0;
	die_walk(&unit->root, visit_unit_entry, unit);
	SORTED_SORT(&unit->function_ranges);
}

struct dwarf_unit *dwarf_unit_open(struct dwarf_context *context, uint64_t offset)
{
	Dwarf_Die root;
	uint64_t next;
	if (!dwarf_file_unit(&context->file, offset, &root, &next))
		return NULL;
	struct dwarf_unit *unit = NEW(struct dwarf_unit);
	unit->context = context;
	unit->file = &context->file;
	if (dwarf_hasattr(&root, DW_AT_stmt_list))
		unit->lines = line_table_read(&context->file, die_number(&root, DW_AT_stmt_list),
					      die_text(&root, DW_AT_comp_dir), context->code_start);
	unit->split = split_unit_open(context, &root);
	if (unit->split) {
		dwarf_lowpc(&root, &unit->base_address);
		unit->file = &unit->split->file;
		root = unit->split->root;
	}
	unit->root = root;
	index_functions(unit);
	return unit;
}

void dwarf_unit_close(struct dwarf_unit *unit)
{
	if (!unit)
		return;
	MAP_EACH(entry, &unit->functions) {
		struct function *function = entry->pointer;
		VEC_FREE(&function->calls);
		VEC_FREE(&function->ranges);
		free(function);
	}
	map_deinit(&unit->functions);
	map_deinit(&unit->paths);
	map_deinit(&unit->names);
	VEC_FREE(&unit->function_ranges);
	line_table_destroy(unit->lines);
	split_unit_close(unit->split);
	free(unit);
}

struct function_walk {
	const struct dwarf_unit *unit;
	struct function *function;
	VEC(uint32_t) call_at_depth;
};

static bool visit_function_entry(Dwarf_Die *die, unsigned depth, void *context)
{
	struct function_walk *walk = context;
	struct function *function = walk->function;
	int tag = dwarf_tag(die);
	if (tag != DW_TAG_inlined_subroutine && tag != DW_TAG_lexical_block &&
	    tag != DW_TAG_try_block && tag != DW_TAG_catch_block)
		return false;
	VEC_RESIZE(&walk->call_at_depth, depth);
	uint32_t call = VEC_LAST(&walk->call_at_depth);
	if (tag == DW_TAG_inlined_subroutine) {
		VEC_PUSH(&function->calls, (struct inlined_call){ dwarf_dieoffset(die), call });
		call = (uint32_t)function->calls.count - 1;
		range_list_add(&function->ranges, die, call, walk->unit->base_address,
			       walk->unit->context->code_start);
	}
	VEC_PUSH(&walk->call_at_depth, call);
	return true;
}

static const struct function *find_function(struct dwarf_unit *unit, uint64_t address)
{
	const struct code_range *range = range_list_find(&unit->function_ranges, address);
	if (!range && !unit->searched_everywhere) {
		unit->searched_everywhere = true;
		index_functions(unit);
		range = range_list_find(&unit->function_ranges, address);
	}
	if (!range)
		return NULL;
	struct map_entry *entry = map_insert(&unit->functions, range->owner);
	if (entry->pointer)
		return entry->pointer;
	struct function_walk walk = { .unit = unit, .function = NEW(struct function) };
	entry->pointer = walk.function;
	VEC_PUSH(&walk.function->calls, (struct inlined_call){ .die_offset = range->owner });
	Dwarf_Die die;
	if (dwarf_offdie(unit->file->dwarf, range->owner, &die))
		die_walk(&die, visit_function_entry, &walk);
	VEC_FREE(&walk.call_at_depth);
	return walk.function;
}

// Takes over the text, which may be NULL, and remembers a lasting copy under the key.
static const char *remember(struct dwarf_unit *unit, struct map *map, uint64_t key, char *text)
{
	struct interner *strings = unit->context->strings;
	const char *kept = text ? interner_get(strings, intern_text(strings, text)) : NULL;
	free(text);
	map_insert(map, key)->pointer = (void *)kept;
	return kept;
}

static const char *file_path(struct dwarf_unit *unit, uint64_t number)
{
	const struct map_entry *known = map_find(&unit->paths, number);
	if (known || !unit->lines)
		return known ? known->pointer : NULL;
	return remember(unit, &unit->paths, number, line_table_path(unit->lines, number));
}

static const char *function_name(struct dwarf_unit *unit, Dwarf_Die *die)
{
	// All inlined calls of one function share an origin.
	Dwarf_Die origin;
	if (!die_follow(unit->file, die, DW_AT_abstract_origin, &origin))
		origin = *die;
	uint64_t key = (uintptr_t)origin.addr;
	const struct map_entry *known = map_find(&unit->names, key);
	return known ? known->pointer
		     : remember(unit, &unit->names, key, die_function_name(unit->file, &origin));
}

// Lists the calls that hold address, innermost first and the function itself last.
static size_t find_calls(const struct function *function, uint64_t address,
			 uint64_t die_offsets[static IMAGE_MAX_INLINED])
{
	uint64_t innermost = 0;
	VEC_EACH(range, &function->ranges)
		if (address >= range->start && address < range->end)
			innermost = range->owner;
	const struct inlined_call *calls = function->calls.items;
	size_t count = 1;
	for (uint64_t call = innermost; call; call = calls[call].caller)
		count++;
	for (; count > IMAGE_MAX_INLINED; count--)
		innermost = calls[innermost].caller;
	for (size_t i = 0; i < count; i++, innermost = calls[innermost].caller)
		die_offsets[i] = calls[innermost].die_offset;
	return count;
}

// gcc splits a function in two, and describes the second part as a call of the function from its
// own declaration. The program made no such call.
static bool is_split_off(struct dwarf_unit *unit, Dwarf_Die *call, uint64_t caller_offset)
{
	Dwarf_Die origin, caller;
	if (!die_follow(unit->file, call, DW_AT_abstract_origin, &origin))
		return false;
	uint64_t column = die_number(call, DW_AT_call_column);
	return column && column == die_number(&origin, DW_AT_decl_column) &&
	       die_number(call, DW_AT_call_line) == die_number(&origin, DW_AT_decl_line) &&
	       dwarf_offdie(unit->file->dwarf, caller_offset, &caller) &&
	       function_name(unit, &caller) == function_name(unit, call);
}

size_t dwarf_unit_describe(struct dwarf_unit *unit, uint64_t address, bool name_physical,
			   struct image_frame frames[static IMAGE_MAX_INLINED])
{
	struct image_frame frame = { 0 };
	uint64_t file_number;
	uint32_t line;
	if (unit->lines && line_table_find(unit->lines, address, &file_number, &line))
		frame = (struct image_frame){ .file = file_path(unit, file_number), .line = line };
	frames[0] = frame;
	const struct function *function = find_function(unit, address);
	if (!function)
		return frame.file ? 1 : 0;

	uint64_t die_offsets[IMAGE_MAX_INLINED];
	size_t calls = find_calls(function, address, die_offsets);
	size_t count = 0;
	for (size_t i = 0; i < calls; i++) {
		Dwarf_Die die;
		if (!dwarf_offdie(unit->file->dwarf, die_offsets[i], &die))
			return 0;
		bool is_inlined = i + 1 < calls;
		frame.function = is_inlined || name_physical ? function_name(unit, &die) : NULL;
		if (is_inlined && is_split_off(unit, &die, die_offsets[i + 1]))
			continue;
		frames[count++] = frame;
		frame = (struct image_frame){ .line = (uint32_t)die_number(&die, DW_AT_call_line) };
		if (dwarf_hasattr(&die, DW_AT_call_file))
			frame.file = file_path(unit, die_number(&die, DW_AT_call_file));
	}
	return count;
}
