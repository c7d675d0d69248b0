#include "report/call_tree.h"

#include "base/map.h"

struct builder {
	const struct profile *profile;
	struct call_tree tree;
	struct map children; // By parent and function.
};

static struct builder builder_start(const struct profile *profile)
{
	struct builder builder = { .profile = profile };
	VEC_PUSH(&builder.tree, (struct call_node){ .function = PROFILE_NONE });
	return builder;
}

static uint32_t descend(struct builder *builder, uint32_t parent, uint32_t stack)
{
	const struct profile *profile = builder->profile;
	const struct profile_frame *frame = stack_frame(profile, stack);
	struct map_entry *entry =
		map_insert(&builder->children, (uint64_t)parent << 32 | frame->function);
	if (!entry->value) {
		entry->value = builder->tree.count;
		VEC_PUSH(&builder->tree,
			 (struct call_node){ .parent = parent,
					     .function = frame->function,
					     .frame = profile->stacks.items[stack].frame,
					     .one_line = true });
	}
	struct call_node *node = &builder->tree.items[entry->value];
	const struct profile_frame *first = &profile->frames.items[node->frame];
	node->one_line &= first->line == frame->line && first->file == frame->file;
	return entry->value;
}

static void add_self(struct builder *builder, uint32_t node, const struct selected_stack *selected)
{
	builder->tree.items[node].self += selected->value;
	builder->tree.items[node].variance += selected->variance;
}

struct ranked {
	int64_t size;
	uint32_t node;
};

static int compare_ranked(const void *left, const void *right)
{
	const struct ranked *a = left, *b = right;
	return a->size != b->size ? COMPARE(a->size, b->size) : COMPARE(b->node, a->node);
}

static struct call_tree builder_finish(struct builder *builder)
{
	map_deinit(&builder->children);
	struct call_node *nodes = builder->tree.items;
	CLEANUP(drop_vec) VEC(struct ranked) order = { 0 };
	for (size_t i = builder->tree.count; --i;) {
		nodes[i].total += nodes[i].self;
		nodes[nodes[i].parent].total += nodes[i].total;
		nodes[nodes[i].parent].variance += nodes[i].variance;
		VEC_PUSH(&order, (struct ranked){ llabs(nodes[i].total), i });
	}
	nodes[0].total += nodes[0].self;
	VEC_SORT(&order, compare_ranked);
	VEC_EACH(ranked, &order) {
		struct call_node *parent = &nodes[nodes[ranked->node].parent];
		nodes[ranked->node].next_sibling = parent->first_child;
		parent->first_child = ranked->node;
	}
	return builder->tree;
}

// Names are interned, so their addresses identify them.
static uint32_t process_node(struct builder *builder, struct map *by_name, uint32_t thread)
{
	uint32_t process = builder->profile->threads.items[thread].process;
	struct map_entry *entry =
		map_insert(by_name, (uintptr_t)builder->profile->processes.items[process].name);
	if (!entry->value) {
		entry->value = builder->tree.count;
		VEC_PUSH(&builder->tree,
			 (struct call_node){ .function = PROFILE_NONE, .process = process });
	}
	return entry->value;
}

struct call_tree call_tree_top_down(const struct selection *selection, bool by_process)
{
	const struct profile *profile = selection->profile;
	struct builder builder = builder_start(profile);
	CLEANUP(map_deinit) struct map by_name = { 0 };
	// The node that each stack was given last, and under which root.
	CLEANUP(drop_free) struct placed {
		uint32_t root, node;
	} *placed = xcalloc(profile->stacks.count, sizeof(*placed));
	CLEANUP(drop_vec) VEC(uint32_t) path = { 0 };
	VEC_EACH(selected, &selection->stacks) {
		uint32_t root = by_process ? process_node(&builder, &by_name, selected->thread) : 0;
		uint32_t at = selected->stack;
		for (; at && !(placed[at].node && placed[at].root == root);
		     at = profile->stacks.items[at].parent)
			VEC_PUSH(&path, at);
		uint32_t node = at ? placed[at].node : root;
		while (path.count) {
			at = VEC_POP(&path);
			node = descend(&builder, node, at);
			placed[at] = (struct placed){ root, node };
		}
		add_self(&builder, node, selected);
	}
	return builder_finish(&builder);
}

struct call_tree call_tree_of_callers(const struct selection *selection, const bool *wanted)
{
	const struct profile *profile = selection->profile;
	struct builder builder = builder_start(profile);
	CLEANUP(drop_free) uint32_t *innermost = xcalloc(profile->stacks.count, sizeof(*innermost));
	for (uint32_t i = 1; i < profile->stacks.count; i++)
		innermost[i] = !wanted || wanted[stack_frame(profile, i)->function]
				       ? i
				       : innermost[profile->stacks.items[i].parent];
	VEC_EACH(selected, &selection->stacks) {
		uint32_t node = 0, at = innermost[selected->stack];
		for (int callers = 0; at && callers <= CALL_TREE_MAX_CALLERS; callers++) {
			node = descend(&builder, node, at);
			at = profile->stacks.items[at].parent;
		}
		if (node)
			add_self(&builder, node, selected);
	}
	return builder_finish(&builder);
}

void call_tree_deinit(struct call_tree *tree)
{
	VEC_FREE(tree);
}
