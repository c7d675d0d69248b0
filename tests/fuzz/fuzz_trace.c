// Loads any bytes as a recording, and writes every view of it.
#include "report/format.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void write_all(const struct profile *profile, struct query *query, FILE *out)
{
	struct report report = { .profile = profile, .query = query };
	error_destroy(report_write_text(&report, out));
	error_destroy(report_write_json(&report, out));
	error_destroy(report_write_folded(&report, out));
	report.view.tree = true;
	error_destroy(report_write_text(&report, out));
	if (profile->functions.count) {
		report.view.callers = profile->functions.items[0].name;
		error_destroy(report_write_text(&report, out));
	}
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
	profile_destroy(profile);
	return 0;
}
