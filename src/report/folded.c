// One line for each stack, as flamegraph.pl reads them.
#include "base/text.h"
#include "report/call_tree.h"
#include "report/format.h"

#include <inttypes.h>

void folded_append_name(struct buf *line, const char *name)
{
	size_t start = line->size;
	text_append_printable(line, name, strlen(name));
	// Rust has array types such as [u8; 4].
	for (size_t i = start; i < line->size; i++) {
		if (line->data[i] == ';')
			line->data[i] = ',';
	}
	// flamegraph.pl would take a final number for the first of two counts.
	char *space = strrchr(buf_text(line) + start, ' ');
	if (space && !space[1 + strspn(space + 1, "0123456789.")])
		*space = '_';
}

struct error *report_write_folded(const struct report *report, FILE *out)
{
	const struct profile *profile = report->profile;
	CLEANUP(selection_deinit) struct selection selection = { 0 };
	struct error *err = query_run(profile, report->query, &selection);
	if (err)
		return err;
	CLEANUP(call_tree_deinit) struct call_tree tree = call_tree_top_down(&selection, true);
	CLEANUP(drop_free) size_t *line_size = xcalloc(tree.count, sizeof(*line_size));
	CLEANUP(buf_deinit) struct buf line = { 0 };
	for (uint32_t at = tree.items[0].first_child; at && !ferror(out);) {
		const struct call_node *node = &tree.items[at];
		line.size = line_size[node->parent];
		if (node->parent)
			buf_putc(&line, ';');
		folded_append_name(&line, node->parent
						  ? profile->functions.items[node->function].name
						  : profile->processes.items[node->process].name);
		line_size[at] = line.size;
		if (node->self) {
			fwrite(line.data, 1, line.size, out);
			fprintf(out, " %" PRId64 "\n", node->self);
		}
		uint32_t next = node->first_child;
		for (; !next && at; at = tree.items[at].parent)
			next = tree.items[at].next_sibling;
		at = next;
	}
	return NULL;
}
