// --tree and --callers: the largest branches of a call tree.
#include "base/buf.h"
#include "base/intern.h"
#include "report/call_tree.h"
#include "report/tables.h"
#include "report/text.h"

#define DEFAULT_ROWS 60
#define SMALLEST_SHARE 200 // Without --top, branches below one part in this many are left out.
#define MAX_INDENT 16

struct tree_printer {
	struct text_report *text;
	const struct selection *selection;
	struct call_tree tree;
	bool bottom_up;
	int64_t smallest; // Branches below this are of no interest.
	bool *shown;	  // By node.
	struct interner prefixes;
	struct listing listing;
};

struct candidate {
	int64_t size;
	uint32_t node;
};

static int compare_candidates(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;
	return a->size != b->size ? COMPARE(b->size, a->size) : COMPARE(a->node, b->node);
}

// A frame that tells little (a runtime's, an unnamed one, a recursive call) takes no row if nearly
// all of its value goes on to one other.
static bool is_passage(const struct tree_printer *printer, uint32_t index)
{
	const struct profile *profile = printer->text->profile;
	const struct call_node *node = &printer->tree.items[index];
	if (node->function == PROFILE_NONE || (printer->bottom_up && !node->parent))
		return false;
	const struct profile_function *function = &profile->functions.items[node->function];
	bool is_runtime = profile->frames.items[node->frame].in_runtime ||
			  function->role == ROLE_LIBRARY || !strcmp(function->name, "_start");
	if (!node->first_child)
		return printer->bottom_up && is_runtime;
	const struct call_node *child = &printer->tree.items[node->first_child];
	bool has_rival =
		child->next_sibling &&
		(printer->text->view->top == TOP_ALL ||
		 llabs(printer->tree.items[child->next_sibling].total) >= printer->smallest);
	bool leads_on = !has_rival && llabs(node->total - child->total) <= llabs(node->total) / 50;
	return leads_on && (is_runtime || !function->named ||
			    node->function == printer->tree.items[node->parent].function);
}

// Marks the largest nodes, each with the path that leads to it.
static void choose_nodes(struct tree_printer *printer)
{
	const struct call_node *nodes = printer->tree.items;
	int64_t size = 0;
	VEC_EACH(node, &printer->tree)
		size += llabs(node->self);
	printer->smallest = size / SMALLEST_SHARE;
	CLEANUP(drop_vec) VEC(struct candidate) candidates = { 0 };
	for (uint32_t i = 1; i < printer->tree.count; i++) {
		if (printer->text->view->top || llabs(nodes[i].total) >= printer->smallest)
			VEC_PUSH(&candidates, (struct candidate){ llabs(nodes[i].total), i });
	}
	VEC_SORT(&candidates, compare_candidates);
	size_t rows = 0, wanted = text_rows(printer->text, DEFAULT_ROWS);
	printer->shown = xcalloc(printer->tree.count, sizeof(bool));
	printer->shown[0] = true;
	for (size_t i = 0; i < candidates.count && rows < wanted; i++) {
		for (uint32_t at = candidates.items[i].node; !printer->shown[at];
		     at = nodes[at].parent) {
			printer->shown[at] = true;
			rows += !is_passage(printer, at);
		}
	}
}

static uint32_t next_shown(const struct tree_printer *printer, uint32_t node)
{
	while (node && !printer->shown[node])
		node = printer->tree.items[node].next_sibling;
	return node;
}

static void add_row(struct tree_printer *printer, const struct call_node *node, const char *prefix)
{
	const struct profile *profile = printer->text->profile;
	const struct selection *selection = printer->selection;
	enum metric_unit unit = metric_info(selection->metric)->unit;
	bool is_process = node->function == PROFILE_NONE;
	struct listing_row *row = listing_add_name(
		&printer->listing, is_process ? profile->processes.items[node->process].name
					      : profile->functions.items[node->function].name);
	row->prefix = interner_get(&printer->prefixes, intern_text(&printer->prefixes, prefix));
	row->place = node->one_line && profile->frames.items[node->frame].line
			     ? &profile->frames.items[node->frame]
			     : NULL;
	row->cells[0] = figure_of(unit, node->total);
	if (unit != UNIT_SAMPLES)
		row->cells[1] = figure_of_error(node->total, node->variance);
	if (selection->metric != METRIC_GROWTH)
		row->cells[2] = figure_of_share(node->total, selection->total);
	if (node->self && !printer->bottom_up)
		row->cells[3] = figure_of(unit, node->self);
}

// A node that waits its turn, and the lines that lead to it.
struct visit {
	uint32_t node;
	size_t stem_size;
	unsigned indent;
	bool is_branch; // Its parent has several children, so it is indented.
};

// A sole callee stands right below its caller, so deep stacks do not drift off the screen.
static void add_rows(struct tree_printer *printer)
{
	const struct call_node *nodes = printer->tree.items;
	CLEANUP(buf_deinit) struct buf stem = { 0 };
	CLEANUP(drop_vec) VEC(struct visit) pending = { 0 };
	uint32_t first = next_shown(printer, nodes[0].first_child);
	if (first)
		VEC_PUSH(&pending,
			 (struct visit){ first, 0, 0,
					 next_shown(printer, nodes[first].next_sibling) != 0 });
	while (pending.count) {
		struct visit visit = VEC_POP(&pending);
		uint32_t at = visit.node, sibling = next_shown(printer, nodes[at].next_sibling);
		if (sibling)
			VEC_PUSH(&pending,
				 (struct visit){ sibling, visit.stem_size, visit.indent, true });
		while (is_passage(printer, at) && next_shown(printer, nodes[at].first_child))
			at = nodes[at].first_child;
		if (!visit.is_branch && printer->bottom_up && is_passage(printer, at))
			continue;
		stem.size = visit.stem_size;
		buf_puts(&stem, !visit.is_branch ? "" : sibling ? "├ " : "└ ");
		add_row(printer, &nodes[at], buf_text(&stem));
		stem.size = visit.stem_size;
		if (visit.is_branch && visit.indent++ < MAX_INDENT)
			buf_puts(&stem, sibling ? "│ " : "  ");
		uint32_t child = next_shown(printer, nodes[at].first_child);
		if (child)
			VEC_PUSH(&pending,
				 (struct visit){ child, stem.size, visit.indent,
						 next_shown(printer, nodes[child].next_sibling) !=
							 0 });
	}
}

static void print_tree(struct text_report *text, const struct selection *selection,
		       struct call_tree tree, bool bottom_up)
{
	struct tree_printer printer = {
		.text = text,
		.selection = selection,
		.tree = tree,
		.bottom_up = bottom_up,
		.listing = { .profile = text->profile,
			     .headers = { "TOTAL", NULL, "SHARE", "SELF" },
			     .name_header = bottom_up ? "FUNCTION, THEN ITS CALLERS"
						      : "FUNCTION, THEN WHAT IT CALLS" },
	};
	choose_nodes(&printer);
	add_rows(&printer);
	if (selection->stacks.count)
		terminal_newline(&text->terminal);
	listing_print(&printer.listing, &text->terminal);
	if (selection->stacks.count && !printer.listing.rows.count) {
		terminal_print(&text->terminal, STYLE_PLAIN,
			       "None of it is in that function; try another -m.");
		terminal_newline(&text->terminal);
	}
	listing_deinit(&printer.listing);
	interner_deinit(&printer.prefixes);
	free(printer.shown);
	call_tree_deinit(&printer.tree);
}

void text_print_tree(struct text_report *text, const struct selection *selection)
{
	// Below the blamed frame there is only the allocator's own machinery.
	CLEANUP(selection_deinit) struct selection blamed = selection_blamed(selection);
	print_tree(text, selection,
		   call_tree_top_down(selection->metric == METRIC_CPU ? selection : &blamed,
				      selection->process_count > 1),
		   false);
}

void text_print_callers(struct text_report *text, const struct selection *selection,
			const bool *wanted)
{
	CLEANUP(selection_deinit) struct selection blamed = selection_blamed(selection);
	print_tree(text, selection, call_tree_of_callers(wanted ? selection : &blamed, wanted),
		   true);
}
