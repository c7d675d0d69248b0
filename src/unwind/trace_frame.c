#include "unwind/trace_frame.h"

#include "trace/frames.h"
#include "unwind/jit_map.h"

static void retain(void *map)
{
	jit_map_ref(map);
}

static void release(void *map)
{
	jit_map_unref(map);
}

static const char *find_at_last(void *map, uint64_t address)
{
	struct jit_symbol symbol;
	return jit_map_find_at_last(map, address, &symbol) ? symbol.name : NULL;
}

static const struct frame *unnamed_frame(struct frame_table *table, struct jit_map *map,
					 uint64_t address)
{
	// A map that has been read is large, and must not outlive its process.
	if (jit_map_has_names(map))
		return frame_jit(table, NULL, address);
	const struct jit_names names = { map, retain, release, find_at_last };
	return frame_jit_unnamed(table, &names, address);
}

const struct frame *trace_frame(struct frame_table *table, struct space *space,
				const struct unwind_frame *unwound)
{
	const struct mapping *mapping = unwound->mapping;
	// Some compilers keep their code in a memfd, which is a file but no image.
	if (!trace_frame_is_lasting(unwound)) {
		const char *name = space_jit_name(space, unwound->address);
		if (name)
			return frame_jit(table, name, unwound->address);
		if (!mapping || mapping->kind == MAPPING_ANONYMOUS)
			return unnamed_frame(table, space_jit_map(space), unwound->address);
	}
	return frame_native(table, mapping->image, mapping->path, unwind_frame_rel_pc(unwound));
}
