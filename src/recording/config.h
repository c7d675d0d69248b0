// Perfetto's configs, checked and turned into what the heap and CPU sources take: a whole
// TraceConfig for `cairn record --config`, or the DataSourceConfig that traced sends.
#pragma once

#include "cpu/config.h"
#include "heap/config.h"

#define CONFIG_HEAP_SOURCE "android.heapprofd"
#define CONFIG_CPU_SOURCE "linux.perf"
#define CONFIG_METATRACE_SOURCE "perfetto.metatrace"

#define CONFIG_MAX_BYTES (4 * MIB)
#define CONFIG_MAX_SOURCES 64

enum config_kind {
	CONFIG_HEAP,
	CONFIG_CPU,
	CONFIG_METATRACE,
};

// One of cairn's data sources.
struct config_source {
	enum config_kind kind;
	struct heap_config *heap; // NULL unless the kind is CONFIG_HEAP.
	struct cpu_config *cpu;	  // NULL unless the kind is CONFIG_CPU.
	// Whether it names its processes: by pid, by command line or, for heaps, with `all`.
	// Otherwise a heap source profiles nothing by itself, and a CPU source everything.
	bool has_targets;
	// These two are filled in by traced.
	uint32_t target_buffer;
	uint64_t session_id;
};

// A number that the config leaves out is 0.
struct config_trace {
	struct config_source *sources; // At least one is a heap or CPU source.
	size_t source_count;
	uint32_t duration_ms;
	uint64_t max_file_size_bytes;
	char *output_path; // Or NULL.
	uint32_t flush_period_ms;
	uint32_t clear_period_ms; // Of the CPU sources' incremental state.
};

// Takes over a warning: error_warn(), say, or error_destroy().
typedef void config_warn_fn(struct error *warning);

// Reads a TraceConfig, as text or binary, from a file or, for "-", from standard input. Errors and
// warnings about text start with FILE:LINE:COLUMN. After an error there is nothing to release.
struct error *config_trace_load(const char *path, config_warn_fn *warn, struct config_trace *ret);
struct error *config_trace_parse(const char *name, const void *bytes, size_t size,
				 config_warn_fn *warn, struct config_trace *ret);
void config_trace_deinit(struct config_trace *trace);

// Reads a binary DataSourceConfig. After an error there is nothing to release, and target_buffer is
// still right unless it is 0.
struct error *config_source_decode(const void *bytes, size_t size, config_warn_fn *warn,
				   struct config_source *ret);
void config_source_deinit(struct config_source *source);

const char *config_kind_name(enum config_kind kind);
