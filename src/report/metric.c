#include "base/text.h"
#include "report/query.h"

#include <ctype.h>

static const struct metric_info metrics[METRIC_COUNT] = {
	[METRIC_NONE] = { "overview", "Overview", UNIT_BYTES, "bytes", false },
	[METRIC_LIVE] = { "live", "Live memory", UNIT_BYTES, "bytes", true },
	[METRIC_PEAK] = { "peak", "Peak memory", UNIT_BYTES, "bytes", true },
	[METRIC_ALLOCATED] = { "allocated", "Allocated memory", UNIT_BYTES, "bytes", false },
	[METRIC_GROWTH] = { "growth", "Growth of live memory", UNIT_BYTES, "bytes", false },
	[METRIC_TEMPORARY] = { "temporary", "Temporary memory", UNIT_BYTES, "bytes", false },
	[METRIC_LIVE_COUNT] = { "live-count", "Live blocks", UNIT_BLOCKS, "blocks", true },
	[METRIC_ALLOC_COUNT] = { "alloc-count", "Allocated blocks", UNIT_BLOCKS, "blocks", false },
	[METRIC_TEMPORARY_COUNT] = { "temporary-count", "Temporary blocks", UNIT_BLOCKS, "blocks",
				     false },
	[METRIC_CPU] = { "cpu", "CPU", UNIT_SAMPLES, "samples", false },
};

const struct metric_info *metric_info(enum metric metric)
{
	return &metrics[metric];
}

struct error *metric_parse(const char *text, enum metric *ret)
{
	CLEANUP(drop_free) char *plain = xstrdup(text);
	for (char *at = plain; *at; at++)
		*at = (char)(*at == '_' ? '-' : tolower((unsigned char)*at));
	CLEANUP(buf_deinit) struct buf names = { 0 };
	const char *near = text_starts_with(plain, "leak") ? "live" : NULL;
	for (enum metric metric = METRIC_LIVE; metric < METRIC_COUNT; metric++) {
		if (!strcmp(plain, metrics[metric].name)) {
			*ret = metric;
			return NULL;
		}
		if (!near && text_is_near(plain, metrics[metric].name))
			near = metrics[metric].name;
		buf_printf(&names, "%s%s", names.size ? ", " : "", metrics[metric].name);
	}
	struct error *err = error_create("there is no metric '%s'", text);
	if (near)
		error_hint(err, "did you mean %s?", near);
	return error_hint(err, "the metrics are %s", buf_text(&names));
}

enum metric query_default_metric(const struct profile *profile)
{
	return !profile->sites.count && profile->cpu.recorded ? METRIC_CPU : METRIC_LIVE;
}
