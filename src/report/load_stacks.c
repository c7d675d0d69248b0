// Names each location that the trace used, and turns the reader's trie of locations into the
// profile's trie of frames, in which inlined calls have frames of their own.
#include "base/file.h"
#include "base/text.h"
#include "image/demangle.h"
#include "image/names.h"
#include "report/loader.h"
#include "report/roles.h"
#include "trace.pb-c.h"

#include <inttypes.h>

#define PROFILER_FUNCTION "[cairn]"

// A location's frames, outermost first.
struct frame_range {
	uint32_t first, count;
};

struct namer {
	struct loader *loader;
	struct profile *profile;
	struct interner *strings;
	struct map function_by_name, function_by_symbol;
	struct map images;		// By module, with --debug-dir only.
	VEC(struct frame_range) ranges; // By location.
};

static uint32_t find_function(struct namer *namer, struct profile_function function)
{
	uint32_t name = intern_text(namer->strings, function.name);
	struct map_entry *entry =
		map_insert(&namer->function_by_name, (uint64_t)function.role << 32 | name);
	if (!entry->value) {
		function.name = interner_get(namer->strings, name);
		function.symbol = function.symbol ? function.symbol : function.name;
		if (function.role == ROLE_PROGRAM && function.named)
			function.role = role_of_function(function.name);
		VEC_PUSH(&namer->profile->functions, function);
		entry->value = namer->profile->functions.count;
	}
	return entry->value - 1;
}

static uint32_t function_named(struct namer *namer, const char *name, enum function_role role)
{
	return find_function(
		namer, (struct profile_function){ .name = name, .role = role, .named = true });
}

static uint32_t function_of_symbol(struct namer *namer, uint32_t string)
{
	const struct map_entry *entry = map_find(&namer->function_by_symbol, string);
	if (entry)
		return entry->value;
	const char *symbol = interner_get(namer->strings, string);
	CLEANUP(drop_free) char *name = demangle(symbol);
	uint32_t function = find_function(
		namer, (struct profile_function){ .name = name, .symbol = symbol, .named = true });
	map_insert(&namer->function_by_symbol, string)->value = function;
	return function;
}

static const char *name_cut(const char *recorded)
{
	if (!text_starts_with(recorded, "ERROR "))
		return recorded;
	return strstr(recorded, "MAX_FRAMES") ? "[cut: too deep]" : "[cut: cannot unwind]";
}

static uint32_t function_of_location(struct namer *namer, const struct read_location *location)
{
	const char *name = interner_get(namer->strings, location->name);
	const char *library = path_base_name(namer->profile->mappings.items[location->module].path);
	if (location->role == TRACE__FRAME_ROLE__CUT)
		return function_named(namer, name_cut(name), ROLE_MARKER);
	if (location->role == TRACE__FRAME_ROLE__KERNEL)
		return function_named(namer, *name ? name : "[kernel]", ROLE_KERNEL);
	if (location->role == TRACE__FRAME_ROLE__JIT && *name)
		return function_named(namer, name, ROLE_PROGRAM);
	if (*name)
		return function_of_symbol(namer, location->name);
	CLEANUP(drop_free)
	char *offset = xasprintf("%s+0x%" PRIx64, *library ? library : "[unknown]",
				 location->address - location->function_offset);
	return find_function(namer, (struct profile_function){ .name = offset });
}

static uint32_t function_of_line(struct namer *namer, uint32_t string)
{
	const char *name = interner_get(namer->strings, string);
	if (text_starts_with(name, "_Z") || text_starts_with(name, "_R"))
		return function_of_symbol(namer, string);
	return function_named(namer, *name ? name : "[inlined]", ROLE_PROGRAM);
}

static size_t lines_from_debug_files(struct namer *namer, const struct read_location *location,
				     struct read_line lines[IMAGE_MAX_INLINED])
{
	const struct profile_mapping *mapping = &namer->profile->mappings.items[location->module];
	struct map_entry *entry = map_insert(&namer->images, location->module);
	struct build_id id;
	if (!entry->pointer && build_id_parse(mapping->build_id, &id))
		entry->pointer = image_open_build_id(&id, mapping->path);
	struct image_frame found[IMAGE_MAX_INLINED];
	size_t count =
		entry->pointer ? image_describe(entry->pointer, location->address, found) : 0;
	for (size_t i = 0; i < count; i++) {
		lines[i] = (struct read_line){
			.function = intern_text(namer->strings,
						found[i].function ? found[i].function : ""),
			.file = intern_text(namer->strings, found[i].file ? found[i].file : ""),
			.line = found[i].line,
		};
	}
	return count;
}

static void add_frame(struct namer *namer, const struct read_location *location,
		      const struct read_line *line, bool inlined)
{
	struct profile_frame frame = {
		.function = line->function || inlined ? function_of_line(namer, line->function)
						      : function_of_location(namer, location),
		.mapping = location->module,
		.address = location->address,
		.file = interner_get(namer->strings, line->file),
		.line = line->line,
		.inlined = inlined,
	};
	frame.in_runtime =
		role_is_runtime_source(frame.file) ||
		role_is_runtime_library(namer->profile->mappings.items[frame.mapping].path);
	struct profile_function *function = &namer->profile->functions.items[frame.function];
	if (!inlined && location->name && function->symbol == function->name &&
	    function->role != ROLE_MARKER)
		function->symbol = interner_get(namer->strings, location->name);
	VEC_PUSH(&namer->profile->frames, frame);
}

static struct frame_range name_location(struct namer *namer, const struct read_location *location)
{
	struct read_line own = { .file = location->file, .line = location->line };
	struct read_line found[IMAGE_MAX_INLINED];
	const struct read_line *lines = &own;
	size_t count = 0;
	if (location->role == TRACE__FRAME_ROLE__JIT) {
		count = stack_reader_lines(&namer->loader->stacks, location, &lines);
	} else if (!location->role) {
		count = stack_reader_lines(&namer->loader->stacks, location, &lines);
		if (namer->loader->options->debug_dir_count && !lines->file) {
			size_t found_count = lines_from_debug_files(namer, location, found);
			lines = found_count ? found : lines;
			count = found_count ? found_count : count;
		}
	}
	struct frame_range range = { .first = namer->profile->frames.count,
				     .count = MAX(count, 1) };
	for (size_t i = range.count; i--;)
		add_frame(namer, location, &lines[i], i + 1 < range.count);
	return range;
}

static bool is_profilers(const struct profile *profile, const struct read_location *location)
{
	return location->role == TRACE__FRAME_ROLE__OWN ||
	       text_starts_with(path_base_name(profile->mappings.items[location->module].path),
				"libcairn.so");
}

static void name_locations(struct namer *namer)
{
	struct stack_reader *reader = &namer->loader->stacks;
	struct frame_range profiler = { 0 };
	for (uint32_t i = 0; i < reader->locations.entries.count && stack_reader_spend(reader, 1);
	     i++) {
		const struct read_location *location = stack_reader_location(reader, i);
		if (!is_profilers(namer->profile, location)) {
			VEC_PUSH(&namer->ranges, name_location(namer, location));
			stack_reader_spend(reader, VEC_LAST(&namer->ranges).count);
			continue;
		}
		if (!profiler.count) {
			profiler = (struct frame_range){ namer->profile->frames.count, 1 };
			VEC_PUSH(&namer->profile->frames,
				 (struct profile_frame){
					 .function = function_named(namer, PROFILER_FUNCTION,
								    ROLE_PROFILER),
					 .mapping = location->module,
					 .file = "" });
		}
		VEC_PUSH(&namer->ranges, profiler);
	}
}

static uint32_t push_frames(struct profile *profile, uint32_t stack, struct frame_range range)
{
	for (uint32_t frame = range.first; frame < range.first + range.count; frame++) {
		struct profile_stack parent = profile->stacks.items[stack];
		enum function_role role =
			profile->functions.items[profile->frames.items[frame].function].role;
		VEC_PUSH(&profile->stacks,
			 (struct profile_stack){ .parent = stack,
						 .frame = frame,
						 .depth = parent.depth + 1,
						 .cut = parent.cut || role == ROLE_MARKER });
		stack = profile->stacks.count - 1;
	}
	return stack;
}

// Returns each node's stack. All that cairn's client does for itself becomes one frame; where it
// only passes a call on, as from malloc() to the real one, it is left out.
static uint32_t *build_stacks(struct namer *namer)
{
	struct stack_reader *reader = &namer->loader->stacks;
	struct profile *profile = namer->profile;
	uint32_t *stack_of = xcalloc(reader->nodes.count, sizeof(*stack_of));
	CLEANUP(drop_free) bool *absorbed = xcalloc(reader->nodes.count, sizeof(*absorbed));
	VEC_RESERVE(&profile->stacks, reader->nodes.count);
	for (size_t i = 1; i < reader->nodes.count && stack_reader_spend(reader, 0); i++) {
		const struct read_node *node = &reader->nodes.items[i];
		// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): each location has a range.
		struct frame_range range = namer->ranges.items[node->location];
		uint32_t parent = stack_of[node->parent];
		if (parent && stack_function(profile, parent)->role == ROLE_PROFILER) {
			const struct profile_frame *frame = &profile->frames.items[range.first];
			if (absorbed[node->parent] || !role_is_forwarded(profile, frame)) {
				stack_of[i] = parent;
				absorbed[i] = profile->functions.items[frame->function].role !=
						      ROLE_PROFILER ||
					      absorbed[node->parent];
				continue;
			}
			parent = profile->stacks.items[parent].parent;
		}
		stack_of[i] = push_frames(profile, parent, range);
		stack_reader_spend(reader, range.count / 2);
	}
	return stack_of;
}

struct error *load_stacks_finish(struct loader *loader)
{
	for (size_t i = 0; i < loader->options->debug_dir_count; i++) {
		struct error *err = image_add_debug_dir(loader->options->debug_dirs[i]);
		if (err)
			return err;
	}
	struct profile *profile = loader->profile;
	struct namer namer = { .loader = loader,
			       .profile = profile,
			       .strings = &loader->stacks.strings };
	map_deinit(&loader->stacks.node_by_edge);
	VEC_EACH(module, &loader->stacks.modules) {
		VEC_PUSH(&profile->mappings,
			 (struct profile_mapping){
				 .path = interner_get(namer.strings, module->path),
				 .build_id = interner_get(namer.strings, module->build_id),
				 .start = module->start,
				 .end = module->end,
				 .file_offset = module->file_offset,
				 .load_bias = module->load_bias });
	}
	VEC_PUSH(&profile->stacks, (struct profile_stack){ .frame = PROFILE_NONE });
	name_locations(&namer);
	CLEANUP(drop_free) uint32_t *stack_of = build_stacks(&namer);
	roles_assign_blame(profile);
	VEC_EACH(site, &profile->sites) {
		site->stack = stack_of[site->stack];
		if (profile->heaps.items[site->heap].basic &&
		    profile->stacks.items[site->stack].cut)
			site->incomplete_samples = site->samples;
	}
	VEC_EACH(sample, &profile->cpu_samples)
		sample->stack = stack_of[sample->stack];

	MAP_EACH(entry, &namer.images)
		image_unref(entry->pointer);
	map_deinit(&namer.images);
	map_deinit(&namer.function_by_name);
	map_deinit(&namer.function_by_symbol);
	VEC_FREE(&namer.ranges);
	return NULL;
}
