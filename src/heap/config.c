#include "heap/config.h"

#include "base/file.h"
#include "base/proc.h"

#include <fnmatch.h>
#include <inttypes.h>

enum {
	MATCHED_COMMAND_BYTES = 511
};

static bool is_glob(const char *pattern)
{
	return strchr(pattern, '*') != NULL;
}

// The index of the name, or the list's count.
static size_t index_of(struct heap_strings list, const char *name)
{
	size_t index = 0;
	while (index < list.count && strcmp(list.items[index], name) != 0)
		index++;
	return index;
}

static struct error *check_heap_names(const char *field, struct heap_strings names)
{
	if (names.count > HEAP_MAX_NAMES)
		return error_create("%s: %zu names are more than the limit of %d", field,
				    names.count, HEAP_MAX_NAMES);
	for (size_t i = 0; i < names.count; i++)
		if (strlen(names.items[i]) > HEAP_MAX_NAME_LENGTH)
			return error_create("%s: '%s' is longer than the limit of %d bytes", field,
					    names.items[i], HEAP_MAX_NAME_LENGTH);
	return NULL;
}

static struct error *check_intervals(const struct heap_config *config)
{
	size_t count = config->heap_sampling_interval_count;
	if (count && count != config->heaps.count)
		return error_create("heap_sampling_intervals: has %zu values, but heaps has %zu",
				    count, config->heaps.count);
	for (size_t i = 0; i < count; i++)
		if (!config->heap_sampling_intervals[i])
			return error_create("heap_sampling_intervals: the value for '%s' is 0",
					    config->heaps.items[i]);
	if (!count && !config->sampling_interval_bytes && !config->no_heaps)
		return error_hint(error_create("sampling_interval_bytes: is 0 or missing"),
				  "%d suits most programs, and 1 records every allocation",
				  HEAP_DEFAULT_INTERVAL);
	return NULL;
}

static struct error *check_targets(const struct heap_config *config)
{
	if (config->no_startup && config->no_running)
		return error_create("no_startup and no_running: together they leave no process");
	for (size_t i = 0; i < config->process_cmdline.count; i++) {
		const char *pattern = config->process_cmdline.items[i];
		if (is_glob(pattern) && !config->no_startup)
			return error_hint(
				error_create("process_cmdline: '%s' has a wildcard, which matches "
					     "running processes only",
					     pattern),
				"add no_startup: true");
	}
	return NULL;
}

static struct error *check_ring_size(uint64_t size)
{
	// Above the cap any size will do, since the cap is used in its place.
	if (!size || size >= HEAP_MAX_RING_SIZE ||
	    (size >= HEAP_MIN_RING_SIZE && is_power_of_two(size)))
		return NULL;
	return error_create("shmem_size_bytes: %" PRIu64
			    " is not a power of two of at least %" PRIu64,
			    size, HEAP_MIN_RING_SIZE);
}

struct error *heap_config_check(const struct heap_config *config)
{
	struct error *err = check_heap_names("heaps", config->heaps);
	err = err ?: check_heap_names("exclude_heaps", config->exclude_heaps);
	err = err ?: check_intervals(config);
	err = err ?: check_targets(config);
	return err ?: check_ring_size(config->shmem_size_bytes);
}

uint64_t heap_config_interval(const struct heap_config *config, const char *heap_name)
{
	if (config->no_heaps)
		return 0;
	size_t index = index_of(config->heaps, heap_name);
	if (index < config->heap_sampling_interval_count)
		return config->heap_sampling_intervals[index];
	if (index < config->heaps.count)
		return config->sampling_interval_bytes;
	if (index_of(config->exclude_heaps, heap_name) < config->exclude_heaps.count)
		return 0;
	bool is_default = !config->heaps.count && !strcmp(heap_name, HEAP_NAME_MALLOC);
	if (!config->all_heaps && !is_default)
		return 0;
	return config->sampling_interval_bytes ?: HEAP_DEFAULT_INTERVAL;
}

char *heap_normalise_command(const char *command)
{
	CLEANUP(drop_free) char *cut = xstrndup(command, strcspn(command, "@"));
	return xstrdup(path_base_name(cut));
}

static bool command_matches(const char *pattern, const char *command)
{
	if (is_glob(pattern))
		return !fnmatch(pattern, pattern[0] == '/' ? command : path_base_name(command),
				FNM_NOESCAPE);
	CLEANUP(drop_free) char *wanted = heap_normalise_command(pattern);
	CLEANUP(drop_free) char *actual = heap_normalise_command(command);
	return wanted[0] && !strcmp(wanted, actual);
}

bool heap_config_matches_command(const struct heap_config *config, const char *argument0)
{
	CLEANUP(drop_free) char *command = xstrndup(argument0, MATCHED_COMMAND_BYTES);
	for (size_t i = 0; i < config->process_cmdline.count; i++)
		if (command_matches(config->process_cmdline.items[i], command))
			return true;
	return config->all;
}

bool heap_config_matches_process(const struct heap_config *config, pid_t pid)
{
	if (config->all)
		return true;
	for (size_t i = 0; i < config->names.count; i++)
		if (proc_has_name(pid, config->names.items[i]))
			return true;
	CLEANUP(buf_deinit) struct buf cmdline = { 0 };
	return config->process_cmdline.count && !proc_read(pid, "cmdline", &cmdline) &&
	       heap_config_matches_command(config, buf_text(&cmdline));
}

// The lists of strings in a config, so that cloning and destroying cannot disagree.
static const size_t list_offsets[] = {
	offsetof(struct heap_config, process_cmdline),
	offsetof(struct heap_config, skip_symbol_prefix),
	offsetof(struct heap_config, heaps),
	offsetof(struct heap_config, exclude_heaps),
	offsetof(struct heap_config, names),
};

static struct heap_strings *list_at(struct heap_config *config, size_t index)
{
	return (void *)((char *)config + list_offsets[index]);
}

static void *clone_array(const void *items, size_t size)
{
	return size ? xmemdup(items, size) : NULL;
}

struct heap_config *heap_config_clone(const struct heap_config *config)
{
	struct heap_config *clone = xmemdup(config, sizeof(*config));
	for (size_t i = 0; i < ARRAY_SIZE(list_offsets); i++) {
		struct heap_strings *list = list_at(clone, i);
		const char **items = xcalloc(list->count + 1, sizeof(char *));
		for (size_t item = 0; item < list->count; item++)
			items[item] = xstrdup(list->items[item]);
		list->items = items;
	}
	clone->pids = clone_array(config->pids, config->pid_count * sizeof(pid_t));
	clone->heap_sampling_intervals =
		clone_array(config->heap_sampling_intervals,
			    config->heap_sampling_interval_count * sizeof(uint64_t));
	clone->label = config->label ? xstrdup(config->label) : NULL;
	return clone;
}

void heap_config_destroy(struct heap_config *clone)
{
	if (!clone)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(list_offsets); i++) {
		struct heap_strings *list = list_at(clone, i);
		for (size_t item = 0; item < list->count; item++)
			free((void *)list->items[item]);
		free((void *)list->items);
	}
	free((void *)clone->pids);
	free((void *)clone->heap_sampling_intervals);
	free((void *)clone->label);
	free(clone);
}
