#include "cpu/pmu.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

#include <errno.h>
#include <glob.h>
#include <unistd.h>

#define PMU_FOLDER "/sys/bus/event_source/devices"
#define MAX_FILE_BYTES 4096

static bool is_file_name(const char *name)
{
	return name[0] && name[0] != '.' && !strchr(name, '/');
}

static int read_pmu_file(const char *pmu, const char *folder, const char *name, struct buf *text)
{
	if (!is_file_name(pmu) || !is_file_name(name))
		return ENOENT;
	CLEANUP(drop_free) char *path = xasprintf(PMU_FOLDER "/%s/%s/%s", pmu, folder, name);
	int errnum = file_read(path, MAX_FILE_BYTES, text);
	if (!errnum)
		text->data[strcspn(text->data, "\n")] = '\0';
	return errnum;
}

struct error *pmu_type(const char *pmu, uint32_t *ret)
{
	CLEANUP(buf_deinit) struct buf text = { 0 };
	if (read_pmu_file(pmu, ".", "type", &text))
		return error_hint(error_create("this machine has no PMU named '%s'", pmu),
				  "`ls " PMU_FOLDER "` lists those that it has");
	*ret = (uint32_t)strtoul(text.data, NULL, 10);
	return NULL;
}

bool pmu_has_hardware(void)
{
	glob_t found;
	bool has_hardware = !glob(PMU_FOLDER "/cpu*/type", 0, NULL, &found);
	globfree(&found);
	return has_hardware;
}

static uint64_t *config_named(const char *name, size_t length, uint64_t config[3])
{
	static const char *const names[] = { "config", "config1", "config2" };
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (strlen(names[i]) == length && !memcmp(names[i], name, length))
			return &config[i];
	}
	return NULL;
}

bool pmu_apply_format(const char *format, uint64_t value, uint64_t config[3])
{
	const char *at = strchr(format, ':');
	uint64_t *word = at ? config_named(format, (size_t)(at - format), config) : NULL;
	if (!word)
		return false;
	do {
		char *end;
		unsigned long first = strtoul(at + 1, &end, 10);
		unsigned long last = *end == '-' ? strtoul(end + 1, &end, 10) : first;
		if (end == at + 1 || first > last || last > 63)
			return false;
		for (unsigned long bit = first; bit <= last; bit++, value >>= 1)
			*word = (*word & ~(UINT64_C(1) << bit)) | (value & 1) << bit;
		at = end;
	} while (*at == ',');
	return !value;
}

static struct error *apply_term(const char *pmu, char *term, uint64_t config[3])
{
	const char *name = strsep(&term, "=");
	char *end = NULL;
	uint64_t value = term ? strtoull(term, &end, 0) : 1;
	if (term && (end == term || *end))
		return error_create("'%s' is not a number, in the term '%s'", term, name);
	uint64_t *word = config_named(name, strlen(name), config);
	if (word) {
		*word = value;
		return NULL;
	}
	CLEANUP(buf_deinit) struct buf format = { 0 };
	if (read_pmu_file(pmu, "format", name, &format))
		return error_hint(error_create("the PMU %s has no event or term '%s'", pmu, name),
				  "`ls " PMU_FOLDER "/%s/events " PMU_FOLDER
				  "/%s/format` lists them",
				  pmu, pmu);
	if (!pmu_apply_format(format.data, value, config))
		return error_create("the value of '%s' does not fit into %s", name, format.data);
	return NULL;
}

struct error *pmu_apply_terms(const char *pmu, const char *terms, uint64_t config[3])
{
	CLEANUP(drop_free) char *copy = xstrdup(terms);
	struct error *err = NULL;
	for (char *rest = copy; !err && rest;) {
		char *term = strsep(&rest, ",");
		CLEANUP(buf_deinit) struct buf alias = { 0 };
		if (!read_pmu_file(pmu, "events", term, &alias))
			term = alias.data;
		while (!err && term)
			err = apply_term(pmu, strsep(&term, ","), config);
	}
	return err;
}

static const char *find_tracefs(int *errnum)
{
	static const char *const folders[] = { "/sys/kernel/tracing/events",
					       "/sys/kernel/debug/tracing/events" };
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		if (!access(folders[i], X_OK))
			return folders[i];
		if (i == 0)
			*errnum = errno;
	}
	return NULL;
}

struct error *tracepoint_id(const char *name, uint64_t *ret)
{
	int errnum = 0;
	const char *folder = find_tracefs(&errnum);
	if (!folder && errnum == ENOENT)
		return error_hint(error_create("cannot look up %s: tracefs is not mounted", name),
				  "sudo mount -t tracefs nodev /sys/kernel/tracing");

	CLEANUP(drop_free) char *group = xstrdup(name);
	char *event = group;
	strsep(&event, ":/");
	CLEANUP(buf_deinit) struct buf text = { 0 };
	if (folder) {
		CLEANUP(drop_free)
		char *path = xasprintf("%s/%s/%s/id", folder, group, event ?: "");
		bool is_name = is_file_name(group) && event && is_file_name(event);
		errnum = is_name ? file_read(path, MAX_FILE_BYTES, &text) : ENOENT;
	}
	if (errnum == ENOENT || errnum == ENOTDIR)
		return error_hint(error_create("this kernel has no tracepoint %s", name),
				  "/sys/kernel/tracing/available_events lists those that it has");
	if (errnum || !text.data)
		return error_hint(error_create("cannot look up %s: %s", name, strerror(errnum)),
				  "tracepoints are for root: run cairn with sudo");
	*ret = strtoull(text.data, NULL, 10);
	return NULL;
}
