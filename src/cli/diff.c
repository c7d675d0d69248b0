// cairn diff: what changed between two recordings.
#include "report/diff.h"

#include "base/log.h"
#include "cli/report_options.h"

#include <math.h>
#include <string.h>

#define EXIT_OVER_LIMIT 1

static const struct option_spec own_options[] = {
	{ REPORT_OPTION_FORMAT, 'f', "format", "NAME",
	  "text (the default), json, html, or folded with the old and the new value.",
	  "text json folded html" },
	{ REPORT_OPTION_FAIL_OVER, 0, "fail-over", "LIMIT",
	  "Exit with 1 if the metric's increase is above this, such as 10M, 5%, or 2s for cpu, "
	  "and more than sampling can explain. It needs -m, and exits with 2 if nothing matched, "
	  "records were lost or a file is cut.",
	  NULL },
	{ 0 },
};

typedef void diff_writer(const struct diff *diff, const struct report_view *view, FILE *out);

static struct error *choose_writer(const struct report_options *options, diff_writer **ret)
{
	static const struct {
		const char *format;
		diff_writer *write;
	} writers[] = {
		{ "text", diff_write_text },
		{ "json", diff_write_json },
		{ "folded", diff_write_folded },
		{ "html", diff_write_html },
	};
	const struct report_format *format;
	struct error *err = report_format_choose(options->format, options->output, &format);
	if (err)
		return err;
	for (size_t i = 0; i < ARRAY_SIZE(writers); i++) {
		*ret = writers[i].write;
		if (!strcmp(format->name, writers[i].format))
			return NULL;
	}
	return error_hint(
		error_create("a diff cannot be written as %s", format->name),
		"write each recording with cairn report -f pprof, and give the old one to "
		"pprof -diff_base");
}

struct limit {
	bool is_percentage;
	double percentage;
	struct report_limit plain;
};

static struct error *parse_limit(const struct report_options *options, struct limit *ret)
{
	const char *text = options->fail_over;
	ret->is_percentage = strchr(text, '%');
	if (!ret->is_percentage)
		return report_options_limit(options, &ret->plain);
	const char *number = text + strspn(text, " +");
	char *end;
	ret->percentage = strtod(number, &end);
	if (end == number || end != number + strspn(number, "0123456789.") ||
	    strcmp(end + strspn(end, " "), "%") != 0)
		return error_hint(error_create("--fail-over: '%s' is not a percentage", text),
				  "write it like 5%% or 0.5%%, or give a size such as 10M");
	return NULL;
}

// The largest increase that passes, in the comparison's unit.
static struct error *resolve_limit(const struct limit *limit, const struct comparison *comparison,
				   double *ret)
{
	const struct selection *new = &comparison->selections[SIDE_NEW];
	bool in_time = comparison->unit == DIFF_NANOSECONDS;
	if (limit->is_percentage)
		*ret = limit->percentage / 100 * fabs((double)comparison->total.values[SIDE_OLD]);
	else if (limit->plain.is_time && !in_time)
		return error_create("cannot check a time against samples of %s",
				    new->profile->cpu.event);
	else if (limit->plain.is_time)
		*ret = (double)limit->plain.cpu_ns;
	else if (in_time && new->quality.samples) // So many samples, at the new recording's rate.
		*ret = (double)limit->plain.value * (double)new->total /
		       (double)new->quality.samples;
	else
		*ret = (double)limit->plain.value;
	return NULL;
}

static struct error *check_recordings(const struct comparison *comparison)
{
	struct error *err = NULL;
	for (enum diff_side side = 0; !err && side < SIDE_COUNT; side++) {
		// A function that is in only one of the builds is a change like any other.
		struct selection selection = comparison->selections[side];
		selection.matched |=
			selection.process_count && comparison->selections[!side].matched;
		err = selection_check_gate(&selection);
	}
	return err;
}

static struct short_text figure_of_amount(const struct comparison *comparison, double amount)
{
	return diff_figure(comparison->unit, (int64_t)fmin(amount, 0x1p62));
}

static struct error *check_limit(const struct comparison *comparison, const struct limit *limit,
				 int *ret_status)
{
	double most = 0;
	struct error *err = check_recordings(comparison) ?: resolve_limit(limit, comparison, &most);
	if (err)
		return err;
	double change = (double)change_of(&comparison->total);
	double noise = diff_noise(&comparison->total);
	if (change > fmax(most, noise)) {
		log_info("%s rose by %s, over the limit of %s",
			 metric_info(comparison->metric)->name,
			 figure_of_amount(comparison, change).text,
			 figure_of_amount(comparison, most).text);
		*ret_status = EXIT_OVER_LIMIT;
	}
	if (most < noise)
		error_warn(error_hint(error_create("the limit of %s is within sampling noise, so "
						   "any increase up to %s passes",
						   figure_of_amount(comparison, most).text,
						   figure_of_amount(comparison, noise).text),
				      "raise the limit, or record %s",
				      comparison->metric == METRIC_CPU
					      ? "for longer or with a higher -F"
					      : "with --exact or a smaller -i"));
	return NULL;
}

static struct error *write_diff(struct report_options *options, const struct diff *diff,
				diff_writer *write)
{
	FILE *out;
	struct error *err = report_options_open_output(options, false, &out);
	if (err)
		return err;
	write(diff, &options->view, out);
	err = report_options_close_output(options, out);
	if (write != diff_write_text) {
		CLEANUP(remarks_deinit) struct remarks remarks = diff_remarks(diff);
		remarks_warn(&remarks);
	}
	return err;
}

static struct error *compare_files(struct report_options *options, char **paths, int *ret_status)
{
	diff_writer *write = diff_write_text;
	struct limit limit = { 0 };
	struct error *err = report_options_check(options) ?: choose_writer(options, &write);
	if (!err && options->fail_over)
		err = parse_limit(options, &limit);
	CLEANUP(drop_profile) struct profile *old = NULL;
	CLEANUP(drop_profile) struct profile *new = NULL;
	if (!err)
		err = report_options_load(options, paths[0], &old)
			      ?: report_options_load(options, paths[1], &new);
	if (err)
		return err;
	CLEANUP(diff_deinit) struct diff diff;
	err = diff_init(&diff, old, new, &options->query) ?: write_diff(options, &diff, write);
	if (!err && options->fail_over)
		err = check_limit(diff_main_comparison(&diff), &limit, ret_status);
	return err;
}

static int run_diff(const struct command *command, int argc, char **argv)
{
	CLEANUP(report_options_deinit) struct report_options options = { 0 };
	struct operands operands;
	struct error *err =
		command_parse(command, argc, argv, report_options_set, &options, &operands);
	if (!err && operands.count != 2)
		err = error_hint(
			error_create("diff compares two recordings, not %d", operands.count),
			"for the last two runs: cairn diff cairn.pftrace.old cairn.pftrace");
	int status = 0;
	if (!err)
		err = compare_files(&options, operands.words, &status);
	return err ? command_fail(command, err) : status;
}

COMMAND(diff) = {
	.name = "diff",
	.rank = 3,
	.summary = "show what changed between two recordings",
	.usage = "OLD NEW [OPTIONS]",
	.description =
		"Matches stacks by the names of their functions, so that two builds compare, as do "
		"recordings made at different intervals or frequencies.\n"
		"With no metric, it compares the peak, what was live at the end, what was "
		"allocated and the CPU time.",
	.examples = "cairn diff before.pftrace after.pftrace\n"
		    "cairn diff before.pftrace after.pftrace -o diff.html\n"
		    "cairn diff main.pftrace branch.pftrace -m peak --fail-over 5%",
	.operands = COMPLETE_FILES,
	.options = { report_option_table, own_options },
	.failure_status = 2,
	.run = run_diff,
};
