#include "report/html_page.h"

#include "base/intern.h"
#include "report/names.h"
#include "report/tables.h"

#include <string.h>

#define DATA_MARK "@DATA@"

enum {
	BRIEF_NAME_COLUMNS = 56,
	GIST_COLUMNS = 40,
};

extern const unsigned char html_template[]; // Made by cmake/html.cmake.

// Numbers the part of one of the profile's tables that the page needs.
struct subset {
	uint32_t *numbers; // Plus one, by index; 0 for what is left out.
	VEC(uint32_t) indexes;
};

static void subset_deinit(struct subset *subset)
{
	free(subset->numbers);
	VEC_FREE(&subset->indexes);
}

static uint32_t number_in(struct subset *subset, uint32_t index)
{
	if (!subset->numbers[index]) {
		VEC_PUSH(&subset->indexes, index);
		subset->numbers[index] = (uint32_t)subset->indexes.count;
	}
	return subset->numbers[index] - 1;
}

struct json_writer html_page_begin(FILE *out)
{
	const char *page = (const char *)html_template;
	fwrite(page, 1, (size_t)(strstr(page, DATA_MARK) - page), out);
	struct json_writer json = { .out = out, .compact = true };
	json_begin_object(&json, NULL);
	return json;
}

void html_page_end(struct json_writer *json)
{
	json_end_object(json);
	fputs(strstr((const char *)html_template, DATA_MARK) + strlen(DATA_MARK), json->out);
}

// A shorter form that equals the name is written as null.
static void write_names(struct json_writer *json, const char *const *names, size_t count)
{
	json_begin_array(json, "name");
	for (size_t i = 0; i < count; i++)
		json_string(json, NULL, names[i]);
	json_end_array(json);

	char **briefs = names_shorten(names, count, BRIEF_NAME_COLUMNS);
	json_begin_array(json, "brief");
	for (size_t i = 0; i < count; i++)
		json_string(json, NULL, strcmp(briefs[i], names[i]) != 0 ? briefs[i] : NULL);
	json_end_array(json);
	names_free(briefs, count);

	json_begin_array(json, "gist");
	for (size_t i = 0; i < count; i++) {
		CLEANUP(drop_free) char *gist = name_gist(names[i], GIST_COLUMNS);
		json_string(json, NULL, strcmp(gist, names[i]) != 0 ? gist : NULL);
	}
	json_end_array(json);
}

static void write_functions(struct json_writer *json, const struct profile *profile,
			    const struct subset *functions)
{
	static const char *const roles[] = {
		[ROLE_PROGRAM] = "program",   [ROLE_ALLOCATOR] = "allocator",
		[ROLE_LIBRARY] = "library",   [ROLE_KERNEL] = "kernel",
		[ROLE_PROFILER] = "profiler", [ROLE_MARKER] = "marker",
	};
	CLEANUP(drop_vec) VEC(const char *) names = { 0 };
	VEC_EACH(index, &functions->indexes)
		VEC_PUSH(&names, profile->functions.items[*index].name);
	json_begin_object(json, "functions");
	write_names(json, names.items, names.count);
	json_begin_array(json, "role");
	VEC_EACH(index, &functions->indexes)
		json_string(json, NULL, roles[profile->functions.items[*index].role]);
	json_end_array(json);
	json_end_object(json);
}

static void write_frames(struct json_writer *json, const struct profile *profile,
			 const struct subset *used)
{
	CLEANUP(subset_deinit)
	struct subset functions = { .numbers =
					    xcalloc(profile->functions.count, sizeof(uint32_t)) };
	CLEANUP(interner_deinit) struct interner paths = { 0 };
	CLEANUP(drop_vec) VEC(struct profile_frame) frames = { 0 };
	VEC_EACH(index, &used->indexes)
		VEC_PUSH(&frames, profile->frames.items[*index]);
	json_begin_object(json, "frames");
	HTML_COLUMN(json, "function", &frames, number_in(&functions, item->function));
	HTML_COLUMN(json, "file", &frames, intern_text(&paths, item->file));
	HTML_COLUMN(json, "library", &frames,
		    intern_text(&paths, profile->mappings.items[item->mapping].path));
	HTML_COLUMN(json, "line", &frames, item->line);
	HTML_COLUMN(json, "inlined", &frames, item->inlined);
	json_end_object(json);

	json_begin_array(json, "paths");
	VEC_EACH(path, &paths.entries)
		json_string(json, NULL, path->bytes);
	json_end_array(json);
	write_functions(json, profile, &functions);
}

uint32_t *html_write_stacks(struct json_writer *json, const struct profile *profile,
			    const bool *used)
{
	const struct profile_stack *all = profile->stacks.items;
	CLEANUP(drop_free) bool *needed = xmemdup(used, profile->stacks.count * sizeof(*used));
	for (size_t stack = profile->stacks.count; stack-- > 1;)
		needed[all[stack].parent] |= needed[stack];
	uint32_t *numbers = xcalloc(profile->stacks.count, sizeof(*numbers));
	CLEANUP(drop_vec) VEC(uint32_t) stacks = { 0 };
	for (uint32_t stack = 0; stack < profile->stacks.count; stack++) {
		if (stack && !needed[stack])
			continue;
		numbers[stack] = (uint32_t)stacks.count;
		VEC_PUSH(&stacks, stack);
	}

	CLEANUP(subset_deinit)
	struct subset frames = { .numbers = xcalloc(profile->frames.count, sizeof(uint32_t)) };
	json_begin_object(json, "stacks");
	HTML_COLUMN(json, "parent", &stacks,
		    *item ? numbers[*item] - numbers[all[*item].parent] : 0);
	HTML_COLUMN(json, "blame", &stacks,
		    used[*item] ? numbers[*item] - numbers[stack_blame(profile, *item)] : 0);
	HTML_COLUMN(json, "frame", &stacks, *item ? number_in(&frames, all[*item].frame) : 0);
	json_end_object(json);
	write_frames(json, profile, &frames);
	return numbers;
}
