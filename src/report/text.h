// The parts of the text format. Private to src/report.
#pragma once

#include "report/listing.h"
#include "report/overview.h"

struct text_report {
	const struct profile *profile;
	const struct report_view *view;
	struct terminal terminal;
};

static inline size_t text_rows(const struct text_report *text, size_t by_default)
{
	return text->view->top ? text->view->top : by_default;
}

// text.c

// The line that says what a selection is and how much it comes to.
void text_print_heading(struct text_report *text, const struct selection *selection);

// "1.50 MiB", or "1.50 MiB ±12%" where the error matters.
void text_print_total(struct terminal *terminal, const struct selection *selection);

// " from 1.00 s to 2.00 s", or nothing for the whole run.
void text_print_span(struct terminal *terminal, const struct selection *selection);

// text_overview.c

void text_print_heap_totals(struct terminal *terminal, const struct overview *overview);
void text_print_overview(struct text_report *text, const struct overview *overview);

// text_chart.c

void text_print_chart(struct text_report *text, const struct selection *live, int rows);

// text_tree.c

void text_print_tree(struct text_report *text, const struct selection *selection);
// With `wanted` NULL, it starts from each blamed function.
void text_print_callers(struct text_report *text, const struct selection *selection,
			const bool *wanted);

// text_source.c

void text_print_source(struct text_report *text, const struct selection *selection,
		       const bool *wanted, struct remarks *remarks);
