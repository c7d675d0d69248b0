#include "base/alloc.h"
#include "recording/config_convert.h"
#include "recording/config_text.h"

#include <string.h>

static const char *const kind_names[] = {
	[CONFIG_HEAP] = CONFIG_HEAP_SOURCE,
	[CONFIG_CPU] = CONFIG_CPU_SOURCE,
	[CONFIG_METATRACE] = CONFIG_METATRACE_SOURCE,
};

const char *config_kind_name(enum config_kind kind)
{
	return kind_names[kind];
}

bool config_kind_from_name(const char *name, enum config_kind *ret)
{
	for (size_t i = 0; name && i < ARRAY_SIZE(kind_names); i++) {
		if (!strcmp(name, kind_names[i])) {
			*ret = (enum config_kind)i;
			return true;
		}
	}
	return false;
}

static struct error *locate(const struct config_origin *origin, struct error *err)
{
	if (origin->places)
		return config_text_locate(origin->places, origin->source, err);
	return error_wrap(err, "%s", origin->source->name);
}

void config_origin_warn(const struct config_origin *origin, struct error *warning)
{
	origin->warn(locate(origin, warning));
}

static void warn_if_misplaced(const struct config_origin *origin, const void *config,
			      const char *field, enum config_kind kind)
{
	if (config && strcmp(origin->source->name, kind_names[kind]) != 0)
		config_origin_warn(origin,
				   error_create("%s: has no effect outside the data source %s",
						field, kind_names[kind]));
}

struct error *config_convert_source(const struct config_origin *origin, struct config_source *ret)
{
	const Config__DataSource *source = origin->source;
	*ret = (struct config_source){ .target_buffer = source->target_buffer,
				       .session_id = source->tracing_session_id };
	if (!config_kind_from_name(source->name, &ret->kind))
		return error_create("name: cairn has no data source '%s'", source->name ?: "");
	warn_if_misplaced(origin, source->heapprofd_config, "heapprofd_config", CONFIG_HEAP);
	warn_if_misplaced(origin, source->perf_event_config, "perf_event_config", CONFIG_CPU);
	struct error *err = NULL;
	if (ret->kind == CONFIG_HEAP)
		err = error_wrap(config_convert_heap(origin, ret), "heapprofd_config");
	else if (ret->kind == CONFIG_CPU)
		err = error_wrap(config_convert_cpu(origin, ret), "perf_event_config");
	if (err)
		config_source_deinit(ret);
	return locate(origin, err);
}

struct error *config_source_decode(const void *bytes, size_t size, config_warn_fn *warn,
				   struct config_source *ret)
{
	*ret = (struct config_source){ 0 };
	Config__DataSource *source = config__data_source__unpack(NULL, size, bytes);
	if (!source)
		return error_create("the data source's config is not a valid DataSourceConfig");
	struct error *err = config_convert_source(
		&(struct config_origin){ .source = source, .warn = warn }, ret);
	config__data_source__free_unpacked(source, NULL);
	return err;
}

void config_source_deinit(struct config_source *source)
{
	if (source->heap)
		heap_config_destroy(source->heap);
	if (source->cpu)
		cpu_config_deinit(source->cpu);
	free(source->cpu);
	source->heap = NULL;
	source->cpu = NULL;
}
