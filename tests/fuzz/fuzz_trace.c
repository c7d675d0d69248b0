// Loads any bytes as a recording, and writes every view of it.
#include "report/diff.h"
#include "report/format.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void write_all(const struct profile *profile, struct query *query, FILE *out)
{
	struct report report = { .profile = profile, .query = query };
	error_destroy(report_write_text(&report, out));
	error_destroy(report_write_json(&report, out));
	error_destroy(report_write_folded(&report, out));
	error_destroy(report_write_pprof(&report, out));
	error_destroy(report_write_html(&report, out));
	report.view.tree = true;
	error_destroy(report_write_text(&report, out));
	if (profile->functions.count) {
		report.view.callers = profile->functions.items[0].name;
		error_destroy(report_write_text(&report, out));
	}
}

static void write_diffs(const struct profile *old, const struct profile *new,
			const struct query *query, FILE *out)
{
	const struct report_view view = { 0 };
	CLEANUP(diff_deinit) struct diff diff;
	struct error *err = diff_init(&diff, old, new, query);
	if (!err) {
		diff_write_text(&diff, &view, out);
		diff_write_json(&diff, &view, out);
		diff_write_folded(&diff, &view, out);
		diff_write_html(&diff, &view, out);
	}
	error_destroy(err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static FILE *out;
	if (!out && !(out = fopen("/dev/null", "we")))
		abort();
	struct query query = { 0 };
	struct profile_options options = { .query = &query, .history_limit = size % 2 ? 4 : 0 };
	struct profile *profile = NULL;
	error_destroy(profile_load_memory(data, size, &options, &profile));
	if (!profile)
		return 0;
	write_all(profile, &query, out);
	query.metric = METRIC_LIVE + size / 2 % (METRIC_COUNT - METRIC_LIVE);
	query.to = (struct moment){ true, true, profile->duration_ns / 2, "" };
	write_all(profile, &query, out);
	CLEANUP(drop_profile) struct profile *shorter = NULL;
	error_destroy(profile_load_memory(data, size - size / 4, &options, &shorter));
	write_diffs(shorter ?: profile, profile, &query, out);
	profile_destroy(profile);
	return 0;
}
