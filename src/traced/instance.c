#include "traced/instance.h"

#include "base/log.h"
#include "traced/chunk_sink.h"
#include "traced/connection.h"
#include "traced/guest.h"
#include "traced/metatrace_source.h"

#include <inttypes.h>

// Well within the five seconds that traced waits by default.
#define FLUSH_TIMEOUT_MS 2000

struct instance {
	const struct instance_host *host;
	struct config_source config;
	struct error *rejection; // Until it is in the trace.
	struct sink *sink;
	bool started;
	bool profiling;
	// At most one of these two.
	struct recording *recording;
	struct metatrace_source *metatrace;
};

struct instance *instance_create(const struct instance_host *host, struct connection *connection,
				 const void *config, size_t config_size)
{
	struct instance *instance = NEW(struct instance);
	instance->host = host;
	instance->rejection =
		error_wrap(config_source_decode(config, config_size, error_warn, &instance->config),
			   "rejected a config");
	instance->sink = connection_create_sink(connection, instance->config.target_buffer);
	return instance;
}

static enum recording_entry entry_mode(const struct instance *instance)
{
	const struct heap_config *heap = instance->config.heap;
	if (!instance->host->attach)
		return RECORDING_ENTRY_EXPLAIN;
	bool names_later_processes = heap && heap->process_cmdline.count && !heap->no_startup;
	return names_later_processes && !instance->host->guest ? RECORDING_ENTRY_KEEP_WATCH
							       : RECORDING_ENTRY_ATTACH;
}

static struct error *start_heap(struct instance *instance)
{
	if (!instance->config.has_targets)
		return error_hint(error_create("heapprofd_config: names no process"),
				  "add process_cmdline, pid or all");
	CLEANUP(drop_free)
	char *label = xasprintf("traced's recording %" PRIu64, instance->config.session_id);
	struct heap_config config = *instance->config.heap;
	config.label = label;
	return recording_add_heap(instance->recording, &config, entry_mode(instance));
}

static struct error *start_cpu(struct instance *instance)
{
	struct cpu_source *source;
	return recording_add_cpu(instance->recording, instance->config.cpu, &source)
		       ?: cpu_source_add_scope(source);
}

static struct error *start_source(struct instance *instance)
{
	struct config_source *config = &instance->config;
	struct error *err;
	if (instance->host->guest)
		err = guest_record(instance->host->guest, config, entry_mode(instance),
				   instance->recording);
	else
		err = config->heap ? start_heap(instance) : start_cpu(instance);
	return error_wrap(err, "cannot start %s", config_kind_name(config->kind));
}

static void open_recording(struct instance *instance)
{
	const struct heap_config *heap = instance->config.heap;
	instance->recording = recording_create(&(struct recording_options){
		.loop = instance->host->loop,
		.heap_service = instance->host->heap_service,
		.sink = instance->sink,
		.skip_symbol_prefix = heap ? heap->skip_symbol_prefix : (struct heap_strings){ 0 },
	});
	const char *sources[] = { instance->config.kind == CONFIG_HEAP ? "heap" : "cpu", NULL };
	notes_start(recording_notes(instance->recording), NULL, sources, NULL);
}

static void start_recording(struct instance *instance)
{
	const struct config_source *config = &instance->config;
	open_recording(instance);
	struct error *err = take_ptr(&instance->rejection) ?: start_source(instance);
	instance->profiling = !err;
	if (err)
		recording_warn(instance->recording,
			       config->kind == CONFIG_HEAP ? TRACE__NOTICE_KIND__HEAP_EMPTY
							   : TRACE__NOTICE_KIND__CPU_EMPTY,
			       0, err);
	else if (!instance->host->quiet)
		log_info("recording %" PRIu64 ": started %s", config->session_id,
			 config_kind_name(config->kind));
}

void instance_start(struct instance *instance)
{
	if (instance->started)
		return;
	instance->started = true;
	const struct instance_host *host = instance->host;
	if (instance->rejection && !instance->config.target_buffer)
		error_warn(take_ptr(&instance->rejection));
	else if (instance->config.kind == CONFIG_METATRACE)
		instance->metatrace = metatrace_source_start(host->loop, instance->sink);
	else if (instance->rejection || !host->guest ||
		 guest_is_wanted(host->guest, &instance->config))
		start_recording(instance);
	else if (!host->quiet)
		log_info("recording %" PRIu64 ": %s does not select this program",
			 instance->config.session_id, config_kind_name(instance->config.kind));
}

bool instance_is_profiling(const struct instance *instance)
{
	return instance->profiling;
}

void instance_flush(struct instance *instance)
{
	if (instance->recording)
		recording_flush(instance->recording, FLUSH_TIMEOUT_MS);
	if (instance->metatrace)
		metatrace_source_flush(instance->metatrace);
	chunk_sink_flush(instance->sink);
}

void instance_dump(struct instance *instance)
{
	if (instance->recording)
		recording_dump(instance->recording);
}

void instance_clear_incremental_state(struct instance *instance)
{
	if (instance->recording)
		recording_clear_incremental_state(instance->recording);
}

static void log_end(const struct instance *instance, const struct recording_stats *stats,
		    const char *reason)
{
	const struct config_source *config = &instance->config;
	const char *name = config_kind_name(config->kind);
	if (chunk_sink_overflowed(instance->sink))
		log_warning("recording %" PRIu64
			    ": %s was cut short, because traced stopped taking data",
			    config->session_id, name);
	if (!instance->profiling || instance->host->quiet)
		return;
	if (stats->has_heap && !stats->heap.processes_seen)
		log_info("recording %" PRIu64 ": ended %s (%s); no process connected",
			 config->session_id, name, reason);
	else
		log_info("recording %" PRIu64 ": ended %s (%s)", config->session_id, name, reason);
}

void instance_finish(struct instance *instance, const char *reason)
{
	struct recording_stats stats = { 0 };
	if (instance->recording) {
		stats = recording_stats(instance->recording);
		recording_finish(instance->recording, reason, 0);
	}
	if (instance->metatrace)
		metatrace_source_stop(instance->metatrace);
	log_end(instance, &stats, reason);
	error_warn(instance->rejection);
	chunk_sink_destroy(instance->sink);
	config_source_deinit(&instance->config);
	free(instance);
}
