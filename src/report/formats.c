#include "report/format.h"

#include "base/text.h"

#include <strings.h>

static const struct report_format formats[] = {
	{ "text", { ".txt" }, .shows_remarks = true, .write = report_write_text },
	{ "json", { ".json" }, .shows_remarks = true, .write = report_write_json },
	{ "folded", { ".folded", ".collapsed" }, .write = report_write_folded },
	{ "pprof", { ".pb.gz", ".pprof", ".pb" }, .binary = true, .write = report_write_pprof },
	{ "html", { ".html", ".htm" }, .write = report_write_html },
};

static bool has_ending(const struct report_format *format, const char *path)
{
	size_t length = strlen(path);
	for (size_t i = 0; i < ARRAY_SIZE(format->endings) && format->endings[i]; i++) {
		size_t ending = strlen(format->endings[i]);
		if (length >= ending && !strcasecmp(path + length - ending, format->endings[i]))
			return true;
	}
	return false;
}

struct error *report_format_choose(const char *name, const char *path,
				   const struct report_format **ret)
{
	CLEANUP(buf_deinit) struct buf names = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		*ret = &formats[i];
		if (name ? !strcasecmp(name, formats[i].name) : path && has_ending(*ret, path))
			return NULL;
		buf_printf(&names, "%s%s", i ? ", " : "", formats[i].name);
	}
	*ret = &formats[0];
	if (name)
		return error_hint(error_create("there is no format '%s'", name),
				  "the formats are %s", buf_text(&names));
	if (path && (text_ends_with(path, ".svg") || text_ends_with(path, ".png")))
		return error_hint(
			error_create("cannot write a picture to %s", path),
			"for a flame graph, use -o profile.html, or -f folded with flamegraph.pl");
	return NULL;
}
