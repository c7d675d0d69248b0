// A small chart of heap size over time.
#include "base/buf.h"
#include "report/text.h"
#include "report/timeline.h"

#include <math.h>

#define MAX_COLUMNS 64
#define LABEL_COLUMNS 10
#define STEPS_PER_ROW 8
#define MIN_LEVELS 3

static const char *const bars[STEPS_PER_ROW + 1] = { " ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };

static void print_row(struct terminal *terminal, const int64_t *sizes, size_t count,
		      int64_t highest, int row, int rows)
{
	size_t blanks = 0;
	CLEANUP(buf_deinit) struct buf line = { 0 };
	for (size_t i = 0; i < count; i++) {
		double height =
			ceil((double)sizes[i] / (double)highest * rows * STEPS_PER_ROW - 0.25);
		int steps =
			(int)fmin(fmax(height, sizes[i] > 0) - row * STEPS_PER_ROW, STEPS_PER_ROW);
		blanks = steps > 0 ? 0 : blanks + 1;
		buf_puts(&line, bars[MAX(steps, 0)]);
	}
	line.size -= blanks;
	terminal_print(terminal, STYLE_DIM, "%*s %s", LABEL_COLUMNS,
		       row == rows - 1 ? format_size(highest).text : "",
		       row == rows - 1 ? "┤" : "│");
	terminal_print(terminal, STYLE_GOOD, "%s", buf_text(&line));
	if (!row)
		terminal_print(terminal, STYLE_DIM, "%*s", (int)blanks, "");
}

void text_print_chart(struct text_report *text, const struct selection *live, int rows)
{
	size_t levels = 0;
	VEC_EACH(level, &text->profile->levels)
		levels += selection_has_heap(live, &text->profile->heaps.items[level->heap]);
	if (levels < MIN_LEVELS || query_splits_processes(live->query))
		return;
	struct terminal *terminal = &text->terminal;
	int64_t sizes[MAX_COLUMNS], highest = 1;
	size_t count = MIN(terminal->width - 2 * (LABEL_COLUMNS + 1), MAX_COLUMNS);
	timeline_of_heap(live, sizes, count);
	for (size_t i = 0; i < count; i++)
		highest = MAX(highest, sizes[i]);
	for (int row = rows - 1; row >= 0; row--) {
		print_row(terminal, sizes, count, highest, row, rows);
		if (!row)
			terminal_print(terminal, STYLE_DIM, " %s",
				       format_duration(text->profile->duration_ns).text);
		terminal_newline(terminal);
	}
}
