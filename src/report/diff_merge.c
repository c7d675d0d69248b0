// Lays the stacks of two recordings over one trie, by names that last from one build to the next.
#include "base/buf.h"
#include "base/file.h"
#include "base/text.h"
#include "report/diff.h"

#include <ctype.h>

// Addresses change with every build, and a program may be renamed. So code without a name is known
// by its library, less any version, or simply as the program's.
static void append_nameless(struct buf *name, const char *path)
{
	const char *file = path_base_name(path);
	const char *ending = strstr(file, ".so");
	if (ending) {
		while (ending > file &&
		       (isdigit((unsigned char)ending[-1]) || strchr(".-", ending[-1])))
			ending--;
		buf_printf(name, "[%.*s.so]", (int)(ending - file), file);
	} else if (text_starts_with(file, "[jit")) {
		buf_puts(name, "[jit]");
	} else if (*file == '[') {
		buf_puts(name, file);
	} else {
		buf_puts(name, *path == '/' ? "[program]" : "[unknown]");
	}
}

// The length of what the compiler added at this point of a name, or 0. Demangling drops these, but
// names that other tools have demangled still have them.
static size_t decoration_length(const char *at)
{
	static const char hex[] = "0123456789abcdef";
	if (text_starts_with(at, " [clone ."))
		return strcspn(at, "]") + (strchr(at, ']') != NULL);
	if (text_starts_with(at, "::h") && strspn(at + 3, hex) == 16 && (!at[19] || at[19] == '.'))
		return strlen(at);
	return 0;
}

static void append_lasting_name(struct buf *name, const char *recorded)
{
	// V8 marks how well it has compiled a function, which differs from run to run.
	if (text_starts_with(recorded, "JS:") && recorded[3] && strchr("~^+*", recorded[3])) {
		buf_puts(name, "JS:");
		recorded += 4;
	}
	while (*recorded) {
		size_t skipped = decoration_length(recorded);
		if (!skipped)
			buf_putc(name, *recorded);
		recorded += skipped ?: 1;
	}
}

static uint32_t merge_function(struct diff *diff, const struct profile *profile,
			       const struct profile_frame *frame)
{
	struct profile_function function = profile->functions.items[frame->function];
	CLEANUP(buf_deinit) struct buf name = { 0 };
	if (function.named || function.role == ROLE_MARKER)
		append_lasting_name(&name, function.name);
	else
		append_nameless(&name, profile->mappings.items[frame->mapping].path);
	uint32_t number = intern_text(&diff->names, buf_text(&name));
	if (number == diff->merged.functions.count) {
		function.name = interner_get(&diff->names, number);
		VEC_PUSH(&diff->merged.functions, function);
	}
	return number;
}

struct merging {
	struct diff *diff;
	struct map children;  // Merged stacks, by parent and function.
	size_t first_stack;   // The first merged stack that this side has added.
	uint32_t first_frame; // Where its frames are in the merged profile: each with its line,
	uint32_t frame_count; // and then each without.
};

static void copy_frames(struct merging *merging, enum diff_side side)
{
	struct diff *diff = merging->diff;
	const struct profile *profile = diff->profiles[side];
	uint32_t first_mapping = (uint32_t)diff->merged.mappings.count;
	VEC_EACH(mapping, &profile->mappings)
		VEC_PUSH(&diff->merged.mappings, *mapping);

	merging->first_frame = (uint32_t)diff->merged.frames.count;
	merging->frame_count = (uint32_t)profile->frames.count;
	diff->first_frames[side] = merging->first_frame;
	for (size_t i = 0; i < profile->frames.count; i++) {
		struct profile_frame frame = profile->frames.items[i];
		frame.function = merge_function(diff, profile, &frame);
		frame.mapping += first_mapping;
		VEC_PUSH(&diff->merged.frames, frame);
	}
	for (size_t i = 0; i < profile->frames.count; i++) {
		VEC_PUSH(&diff->merged.frames, diff->merged.frames.items[merging->first_frame + i]);
		VEC_LAST(&diff->merged.frames).line = 0;
	}
}

static uint32_t merge_stack(struct merging *merging, uint32_t parent, struct profile_stack stack)
{
	struct profile *merged = &merging->diff->merged;
	stack.frame += merging->first_frame;
	const struct profile_frame *frame = &merged->frames.items[stack.frame];
	// How many nameless frames follow each other depends on inlining.
	if (parent && stack_frame(merged, parent)->function == frame->function &&
	    !merged->functions.items[frame->function].named)
		return parent;

	struct map_entry *child =
		map_insert(&merging->children, (uint64_t)parent << 32 | frame->function);
	if (!child->value) {
		child->value = merged->stacks.count;
		stack.parent = parent;
		stack.depth = merged->stacks.items[parent].depth + 1;
		VEC_PUSH(&merged->stacks, stack);
	} else if (child->value >= merging->first_stack &&
		   stack_frame(merged, (uint32_t)child->value)->line != frame->line) {
		merged->stacks.items[child->value].frame = stack.frame + merging->frame_count;
	}
	return (uint32_t)child->value;
}

void diff_merge_profiles(struct diff *diff)
{
	struct merging merging = { .diff = diff };
	VEC_PUSH(&diff->merged.stacks, diff->profiles[SIDE_NEW]->stacks.items[0]);
	// The new recording goes first, so that its lines are the ones shown.
	for (int side = SIDE_NEW; side >= SIDE_OLD; side--) {
		const struct profile *profile = diff->profiles[side];
		copy_frames(&merging, side);
		merging.first_stack = diff->merged.stacks.count;
		uint32_t *merged = xcalloc(profile->stacks.count, sizeof(*merged));
		for (size_t i = 1; i < profile->stacks.count; i++) {
			struct profile_stack stack = profile->stacks.items[i];
			// A stack that is itself to blame is about to become the next one.
			stack.blamed = stack.blamed == i ? (uint32_t)diff->merged.stacks.count
							 : merged[stack.blamed];
			merged[i] = merge_stack(&merging, merged[stack.parent], stack);
		}
		diff->merged_stacks[side] = merged;
	}
	map_deinit(&merging.children);
}
