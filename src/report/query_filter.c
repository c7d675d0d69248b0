// Decides once for each process, thread and stack whether it passes a query's filters.
#include "report/names.h"
#include "report/query.h"

#include <fnmatch.h>
#include <regex.h>
#include <string.h>

enum {
	FOCUSED = 1,
	IGNORED = 2
};

// A name such as "[worker]" also matches itself.
static bool matches_glob(const struct text_list *globs, const char *name)
{
	VEC_EACH(glob, globs) {
		if (!strcmp(*glob, name) || !fnmatch(*glob, name, 0))
			return true;
	}
	return false;
}

static bool matches_id(const struct text_list *ids, int32_t id)
{
	VEC_EACH(text, ids) {
		char *end;
		if (strtol(*text, &end, 10) == id && end != *text && !*end)
			return true;
	}
	return false;
}

static void filter_tasks(struct query_filter *filter, const struct profile *profile,
			 const struct query *query)
{
	for (size_t i = 0; i < profile->processes.count; i++) {
		const struct profile_process *process = &profile->processes.items[i];
		filter->process[i] =
			(!query->pids.count || matches_id(&query->pids, process->pid)) &&
			(!query->processes.count || matches_glob(&query->processes, process->name));
	}
	for (size_t i = 0; i < profile->threads.count; i++) {
		const struct profile_thread *thread = &profile->threads.items[i];
		filter->thread[i] =
			filter->process[thread->process] &&
			(!query->threads.count ||
			 (thread->tid && (matches_id(&query->threads, thread->tid) ||
					  matches_glob(&query->threads, thread->name))));
	}
}

// So that "^parse$" finds "int parse(char const*)".
static bool matches_qualified_name(const regex_t *regex, const char *name)
{
	if (!strchr(name, '('))
		return false;
	struct name_parts parts = name_split(name);
	regmatch_t range = { .rm_so = 0, .rm_eo = (regoff_t)(parts.end - parts.start) };
	return !regexec(regex, name + parts.start, 1, &range, REG_STARTEND);
}

// A name pasted from a report matches too, though its brackets mean something else in a regex.
static struct error *mark_functions(const struct profile *profile, const char *pattern,
				    uint8_t *marks, uint8_t mark)
{
	bool is_pasted_name = false;
	for (size_t i = 0; i < profile->functions.count; i++) {
		const char *name = profile->functions.items[i].name;
		if (strpbrk(pattern, "([+*{") && strstr(name, pattern)) {
			marks[i] |= mark;
			is_pasted_name = true;
		}
	}
	if (is_pasted_name)
		return NULL;
	regex_t regex;
	int status = regcomp(&regex, pattern, REG_EXTENDED | REG_NOSUB);
	if (status) {
		char reason[128];
		regerror(status, &regex, reason, sizeof(reason));
		return error_hint(
			error_create("'%s' is not a regular expression: %s", pattern, reason),
			"write it as for grep -E, such as '^parse_|Cache::'");
	}
	bool is_anchored = strpbrk(pattern, "^$");
	for (size_t i = 0; i < profile->functions.count; i++) {
		const char *name = profile->functions.items[i].name;
		if (!regexec(&regex, name, 0, NULL, 0) ||
		    (is_anchored && matches_qualified_name(&regex, name)))
			marks[i] |= mark;
	}
	regfree(&regex);
	return NULL;
}

static struct error *filter_stacks(struct query_filter *filter, const struct profile *profile,
				   const struct query *query)
{
	if (!query->focus.count && !query->ignore.count) {
		memset(filter->stack, true, profile->stacks.count);
		return NULL;
	}
	CLEANUP(drop_free) uint8_t *by_function = xcalloc(profile->functions.count, 1);
	struct error *err = NULL;
	for (size_t i = 0; !err && i < query->focus.count; i++)
		err = mark_functions(profile, query->focus.items[i], by_function, FOCUSED);
	for (size_t i = 0; !err && i < query->ignore.count; i++)
		err = mark_functions(profile, query->ignore.items[i], by_function, IGNORED);
	CLEANUP(drop_free) uint8_t *by_stack = xcalloc(profile->stacks.count, 1);
	by_stack[0] = query->focus.count ? 0 : FOCUSED;
	for (uint32_t i = 0; i < profile->stacks.count; i++) {
		if (i)
			by_stack[i] = by_stack[profile->stacks.items[i].parent] |
				      by_function[stack_frame(profile, i)->function];
		filter->stack[i] = by_stack[i] == FOCUSED;
	}
	return err;
}

struct error *query_filter_init(struct query_filter *filter, const struct profile *profile,
				const struct query *query)
{
	*filter = (struct query_filter){
		.process = xcalloc(profile->processes.count, sizeof(bool)),
		.thread = xcalloc(profile->threads.count, sizeof(bool)),
		.stack = xcalloc(profile->stacks.count, sizeof(bool)),
	};
	filter_tasks(filter, profile, query);
	struct error *err = filter_stacks(filter, profile, query);
	if (err)
		query_filter_deinit(filter);
	return err;
}

void query_filter_deinit(struct query_filter *filter)
{
	free(filter->process);
	free(filter->thread);
	free(filter->stack);
	*filter = (struct query_filter){ 0 };
}
