// cairn report: answers from a recording.
#include "base/log.h"
#include "cli/report_options.h"
#include "report/remarks.h"
#include "report/terminal.h"

#include <string.h>

#define EXIT_OVER_LIMIT 1

enum {
	OPTION_TREE = REPORT_OPTION_FIRST_FREE,
	OPTION_CALLERS,
	OPTION_LINES,
	OPTION_SOURCE_DIR,
};

static const struct option_spec own_options[] = {
	{ REPORT_OPTION_FORMAT, 'f', "format", "NAME",
	  "text (the default), json, folded, pprof or html.", "text json folded pprof html" },
	{ OPTION_TREE, 0, "tree", NULL, "Show the call tree, from the outermost function in.",
	  NULL },
	{ OPTION_CALLERS, 0, "callers", "FUNCTION",
	  "Show who calls this function, and who calls them.", NULL },
	{ OPTION_LINES, 0, "lines", "FUNCTION",
	  "Show this function's source, with the cost beside each line.", NULL },
	{ OPTION_SOURCE_DIR, 0, "source-dir", "DIR",
	  "Look here first for the source files of --lines.", COMPLETE_FOLDERS },
	{ REPORT_OPTION_FAIL_OVER, 0, "fail-over", "LIMIT",
	  "Exit with 1 if the metric's total is above this, such as 10M, or 2s for cpu. It needs "
	  "-m, and "
	  "exits with 2 if nothing matched, records were lost or the file is cut.",
	  NULL },
	{ 0 },
};

static struct error *set_option(void *data, int id, const char *value)
{
	struct report_view *view = &((struct report_options *)data)->view;
	if (id == OPTION_TREE)
		view->tree = true;
	else if (id == OPTION_CALLERS)
		view->callers = value;
	else if (id == OPTION_LINES)
		view->lines = value;
	else if (id == OPTION_SOURCE_DIR)
		VEC_PUSH(&view->source_dirs, value);
	else
		return report_options_set(data, id, value);
	return NULL;
}

static struct error *check_view(const struct report_view *view, const struct report_format *format)
{
	int views = view->tree + (view->callers != NULL) + (view->lines != NULL);
	if (views > 1)
		return error_create(
			"--tree, --callers and --lines are different views; give one of them");
	if (views && format->write != report_write_text)
		return error_hint(error_create("--tree, --callers and --lines are for text, not %s",
					       format->name),
				  "to narrow another format to a function, use --focus");
	return NULL;
}

static struct error *check_limit(const struct selection *selection,
				 const struct report_limit *limit, int *ret_status)
{
	struct error *err = selection_check_gate(selection);
	if (err)
		return err;
	if (limit->is_time && !selection->profile->cpu.is_time)
		return error_create("cannot check a time against samples of %s",
				    selection->profile->cpu.event);
	const struct metric_info *metric = metric_info(selection->metric);
	int64_t total = limit->is_time ? (int64_t)selection->total_events : selection->total;
	int64_t most = limit->is_time ? (int64_t)limit->cpu_ns : limit->value;
	struct short_text shown =
		limit->is_time ? format_duration(total) : figure_of(metric->unit, total);
	struct short_text allowed =
		limit->is_time ? format_duration(most) : figure_of(metric->unit, most);
	if (total > most) {
		log_info("%s is %s, over the limit of %s by %s", metric->name, shown.text,
			 allowed.text,
			 limit->is_time ? format_duration(total - most).text
					: figure_of(metric->unit, total - most).text);
		*ret_status = EXIT_OVER_LIMIT;
	} else {
		log_info("%s is %s, within the limit of %s", metric->name, shown.text,
			 allowed.text);
	}
	double margin = margin_of(selection->variance);
	if (metric->unit != UNIT_SAMPLES && (double)total - margin < (double)most &&
	    (double)most < (double)total + margin)
		log_with_hints("warning: ",
			       "the limit is within the sampling error, so another run may give "
			       "the other answer",
			       "record with --exact, or a smaller -i");
	return NULL;
}

static struct error *write_report(struct report_options *options,
				  const struct report_format *format,
				  const struct selection *selection)
{
	FILE *out;
	struct error *err = report_options_open_output(options, format->binary, &out);
	if (err)
		return err;
	err = format->write(&(struct report){ selection->profile, &options->query, options->view },
			    out);
	struct error *closing = report_options_close_output(options, out);
	if (err) {
		error_destroy(closing);
		return err;
	}
	if (!format->shows_remarks) {
		CLEANUP(remarks_deinit) struct remarks remarks = { 0 };
		remarks_add_file(&remarks, selection->profile);
		remarks_add_selection(&remarks, selection);
		remarks_warn(&remarks);
	}
	return closing;
}

static struct error *report(struct report_options *options, const char *path, int *ret_status)
{
	const struct report_format *format = NULL;
	struct report_limit limit = { 0 };
	struct error *err = report_options_check(options);
	if (!err)
		err = report_format_choose(options->format, options->output, &format);
	if (!err)
		err = check_view(&options->view, format);
	if (!err && options->fail_over)
		err = report_options_limit(options, &limit);
	CLEANUP(drop_profile) struct profile *profile = NULL;
	if (!err)
		err = report_options_load(options, path, &profile);
	// A bad query is found here, before an earlier report is overwritten.
	CLEANUP(selection_deinit) struct selection selection = { 0 };
	if (!err)
		err = query_run(profile, &options->query, &selection);
	if (!err)
		err = write_report(options, format, &selection);
	return !err && options->fail_over ? check_limit(&selection, &limit, ret_status) : err;
}

static int run_report(const struct command *command, int argc, char **argv)
{
	CLEANUP(report_options_deinit) struct report_options options = { 0 };
	struct operands operands;
	struct error *err = command_parse(command, argc, argv, set_option, &options, &operands);
	if (!err && operands.count > 1)
		err = error_hint(error_create("report reads one recording, not %d", operands.count),
				 "to compare two, use cairn diff OLD NEW");
	int status = 0;
	if (!err)
		err = report(&options, operands.count ? operands.words[0] : "cairn.pftrace",
			     &status);
	return err ? command_fail(command, err) : status;
}

COMMAND(report) = {
	.name = "report",
	.rank = 2,
	.summary = "show where the memory and the time went",
	.usage = "[FILE] [OPTIONS]",
	.description = "Reads a recording, cairn.pftrace by default, even one that is still being "
		       "written. "
		       "Traces by Perfetto's heapprofd and traced_perf work too.\n"
		       "With no metric, it gives an overview: the heap's peak, what was live at "
		       "exit, the call "
		       "sites to blame, leak suspects and the hottest functions.",
	.examples = "cairn report\n"
		    "cairn report -o profile.html\n"
		    "cairn report -m growth --from 10m\n"
		    "cairn report -m cpu --lines parse_header\n"
		    "cairn report -m peak --fail-over 200M",
	.operands = COMPLETE_FILES,
	.options = { report_option_table, own_options },
	.failure_status = 2,
	.run = run_report,
};
