#include "recording/config.h"

#include "base/alloc.h"
#include "base/file.h"
#include "recording/config_convert.h"
#include "recording/config_text.h"

#include <ctype.h>
#include <errno.h>
#include <iconv.h>
#include <inttypes.h>
#include <unistd.h>

static void drop_trace(Config__Trace **trace)
{
	if (*trace)
		config__trace__free_unpacked(*trace, NULL);
}

static void drop_places(struct config_places *places)
{
	VEC_FREE(&places->fields);
}

static struct error *add_source(const struct config_origin *origin, struct config_trace *trace)
{
	if (trace->source_count == CONFIG_MAX_SOURCES)
		return config_text_locate(
			origin->places, origin->source,
			error_create("there are more than %d data sources", CONFIG_MAX_SOURCES));
	struct error *err = config_convert_source(origin, &trace->sources[trace->source_count]);
	trace->source_count += !err;
	return err;
}

static struct error *convert_sources(const Config__Trace *from, const struct config_places *places,
				     config_warn_fn *warn, struct config_trace *to)
{
	to->sources = xcalloc(CONFIG_MAX_SOURCES, sizeof(*to->sources));
	size_t profilers = 0, skipped = 0;
	for (size_t i = 0; i < from->n_data_sources; i++) {
		struct config_origin origin = { places, from->data_sources[i]->config, warn };
		if (!origin.source || !origin.source->name)
			return config_text_locate(
				places, from->data_sources[i],
				error_create("data_sources: each needs a config with a name"));
		enum config_kind kind;
		if (config_kind_from_name(origin.source->name, &kind)) {
			struct error *err = add_source(&origin, to);
			if (err)
				return err;
			profilers += kind != CONFIG_METATRACE;
		} else if (skipped++ < CONFIG_MAX_SOURCES) {
			config_origin_warn(
				&origin, error_create("skipping the data source '%.80s', which is "
						      "not one of cairn's",
						      origin.source->name));
		}
	}
	if (profilers)
		return NULL;
	return error_hint(error_create("%s has no data source for cairn to record", places->file),
			  "add one named \"" CONFIG_HEAP_SOURCE "\" or \"" CONFIG_CPU_SOURCE
			  "\", as in: data_sources { config { name: \"" CONFIG_CPU_SOURCE "\" } }");
}

static struct error *convert_trace(const Config__Trace *from, const struct config_places *places,
				   config_warn_fn *warn, struct config_trace *to)
{
	*to = (struct config_trace){
		.duration_ms = from->duration_ms,
		.max_file_size_bytes = from->max_file_size_bytes,
		.flush_period_ms = from->flush_period_ms,
	};
	if (from->incremental_state_config)
		to->clear_period_ms = from->incremental_state_config->clear_period_ms;
	if (from->output_path && *from->output_path)
		to->output_path = xstrdup(from->output_path);
	if (from->trigger_config)
		warn(config_text_locate(places, from->trigger_config,
					error_create("trigger_config: triggers need traced, so the "
						     "recording starts at once and ignores them")));
	struct error *err = convert_sources(from, places, warn, to);
	if (err)
		config_trace_deinit(to);
	return err;
}

static struct error *parse_text(const char *name, const char *text, size_t size,
				config_warn_fn *warn, struct config_trace *ret)
{
	CLEANUP(drop_places) struct config_places places = { .file = name };
	CLEANUP(drop_trace) Config__Trace *trace = NEW(Config__Trace);
	config__trace__init(trace);
	return config_text_parse(text, size, warn, trace, &places)
		       ?: convert_trace(trace, &places, warn, ret);
}

// What PowerShell's `>` and Notepad's "Unicode" write.
static struct error *parse_utf16(const char *name, const char *bytes, size_t size,
				 config_warn_fn *warn, struct config_trace *ret)
{
	iconv_t converter = iconv_open("UTF-8", "UTF-16");
	if ((intptr_t)converter == -1)
		return error_from_errno(errno, "cannot read %s as UTF-16", name);
	size_t room = size * 2;
	CLEANUP(drop_free) char *text = xmalloc(room);
	char *in = (char *)bytes, *out = text;
	int errnum = iconv(converter, &in, &size, &out, &room) == (size_t)-1 ? errno : 0;
	iconv_close(converter);
	if (errnum)
		return error_from_errno(errnum, "cannot read %s as UTF-16", name);
	return parse_text(name, text, (size_t)(out - text), warn, ret);
}

// A binary config starts like text, with a newline, but the tag of its data_sources is a control
// character, and so are most of its lengths.
static size_t count_control_bytes(const uint8_t *bytes, size_t size)
{
	size_t count = 0;
	for (size_t i = 0; i < size; i++)
		count += bytes[i] < ' ' && !isspace(bytes[i]);
	return count;
}

struct error *config_trace_parse(const char *name, const void *bytes, size_t size,
				 config_warn_fn *warn, struct config_trace *ret)
{
	if (size >= 2 && (!memcmp(bytes, "\xff\xfe", 2) || !memcmp(bytes, "\xfe\xff", 2)))
		return parse_utf16(name, bytes, size, warn, ret);
	size_t controls = count_control_bytes(bytes, size);
	CLEANUP(drop_trace)
	Config__Trace *trace = controls ? config__trace__unpack(NULL, size, bytes) : NULL;
	if (trace)
		return convert_trace(trace, &(struct config_places){ .file = name }, warn, ret);
	if (controls > 1 + size / 50)
		return error_hint(
			error_create("%s is neither text nor a whole binary TraceConfig", name),
			"save a text config as UTF-8");
	return parse_text(name, bytes, size, warn, ret);
}

struct error *config_trace_load(const char *path, config_warn_fn *warn, struct config_trace *ret)
{
	bool piped = !strcmp(path, "-");
	CLEANUP(buf_deinit) struct buf content = { 0 };
	int errnum = piped ? fd_read_all(STDIN_FILENO, CONFIG_MAX_BYTES, &content)
			   : file_read(path, CONFIG_MAX_BYTES, &content);
	const char *name = piped ? "<stdin>" : path;
	if (errnum == EFBIG)
		return error_create("%s is larger than a config may be, %" PRIu64 " MiB", name,
				    CONFIG_MAX_BYTES / MIB);
	if (errnum)
		return error_from_errno(errnum, "cannot read the config %s", name);
	return config_trace_parse(name, buf_text(&content), content.size, warn, ret);
}

void config_trace_deinit(struct config_trace *trace)
{
	for (size_t i = 0; i < trace->source_count; i++)
		config_source_deinit(&trace->sources[i]);
	free(trace->sources);
	free(trace->output_path);
	*trace = (struct config_trace){ 0 };
}
