// Says which libraries lack names or lines where the selection needs them, and how to get those.
#include "base/file.h"
#include "base/text.h"
#include "report/remarks.h"
#include "report/roles.h"
#include "report/tables.h"

#define MAX_LIBRARIES 4

// What a library's missing information costs.
struct gap {
	bool in_stacks;		       // Some selected stack has an unnamed frame in it.
	int64_t unnamed, without_line; // The value whose own frame is so.
};

static struct gap *find_gaps(const struct selection *selection, int64_t *ret_size)
{
	const struct profile *profile = selection->profile;
	struct gap *gaps = xcalloc(profile->mappings.count, sizeof(*gaps));
	CLEANUP(drop_free) bool *visited = xcalloc(profile->stacks.count, sizeof(*visited));
	VEC_EACH(selected, &selection->stacks) {
		for (uint32_t at = selected->stack; at && !visited[at];
		     at = profile->stacks.items[at].parent) {
			visited[at] = true;
			gaps[stack_frame(profile, at)->mapping].in_stacks |=
				!stack_function(profile, at)->named;
		}
		*ret_size += llabs(selected->value);
		uint32_t own = selection_self_stack(selection, selected->stack);
		if (!own)
			continue;
		const struct profile_frame *frame = stack_frame(profile, own);
		if (!stack_function(profile, own)->named)
			gaps[frame->mapping].unnamed += llabs(selected->value);
		else if (!frame->line && !frame->in_runtime &&
			 stack_function(profile, own)->role == ROLE_PROGRAM)
			gaps[frame->mapping].without_line += llabs(selected->value);
	}
	return gaps;
}

static bool is_file(const struct profile_mapping *mapping)
{
	return mapping->path[0] == '/';
}

static bool is_distributions(const struct profile_mapping *mapping)
{
	static const char *const folders[] = { "/usr/lib", "/usr/bin/", "/usr/sbin/",
					       "/lib",	   "/bin/",	"/sbin/" };
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		if (text_starts_with(mapping->path, folders[i]))
			return true;
	}
	return false;
}

// Lists the files with unnamed frames, costliest first, and returns their cost. A runtime's
// names are missed only where it bears a cost itself.
static int64_t list_unnamed(const struct profile *profile, struct gap *gaps, int64_t size,
			    struct buf *list, bool *any_private)
{
	size_t count = 0;
	int64_t cost = 0;
	for (size_t i = 0; i < profile->mappings.count; i++) {
		const struct profile_mapping *mapping = &profile->mappings.items[i];
		gaps[i].in_stacks &= is_file(mapping) && (!role_is_runtime_library(mapping->path) ||
							  gaps[i].unnamed > size / 100);
		count += gaps[i].in_stacks;
		cost += gaps[i].in_stacks ? gaps[i].unnamed : 0;
		*any_private |= gaps[i].in_stacks && !is_distributions(mapping);
	}
	for (size_t shown = 0; shown < MIN(count, MAX_LIBRARIES); shown++) {
		size_t worst = SIZE_MAX;
		for (size_t i = 0; i < profile->mappings.count; i++) {
			if (gaps[i].in_stacks &&
			    (worst == SIZE_MAX || gaps[i].unnamed > gaps[worst].unnamed))
				worst = i;
		}
		gaps[worst].in_stacks = false;
		buf_printf(list, "%s%s", shown ? ", " : "",
			   path_base_name(profile->mappings.items[worst].path));
	}
	if (count > MAX_LIBRARIES)
		buf_printf(list, " and %zu more", count - MAX_LIBRARIES);
	return cost;
}

static bool mentions_symbols(const struct remarks *remarks)
{
	VEC_EACH(remark, remarks) {
		if (remark->hint && strstr(remark->hint, "cairn symbolize"))
			return true;
	}
	return false;
}

void remarks_add_symbols(struct remarks *remarks, const struct selection *selection)
{
	const struct profile *profile = selection->profile;
	int64_t size = 0, generated = 0;
	CLEANUP(drop_free) struct gap *gaps = find_gaps(selection, &size);
	size_t lineless = 0;
	for (size_t i = 0; i < profile->mappings.count; i++) {
		if (!is_file(&profile->mappings.items[i]))
			generated += role_is_runtime_library(profile->mappings.items[i].path)
					     ? 0
					     : gaps[i].unnamed;
		else if (!lineless || gaps[i].without_line > gaps[lineless].without_line)
			lineless = i;
	}
	if (generated > size / 20)
		remarks_add(
			remarks, REMARK_INFO,
			"have the runtime write a perf map: node --perf-basic-prof, python -X perf",
			"some code was generated at run time and has no names");
	if (mentions_symbols(remarks))
		return;

	CLEANUP(buf_deinit) struct buf command = { 0 };
	CLEANUP(buf_deinit) struct buf list = { 0 };
	buf_puts(&command, "cairn symbolize ");
	text_append_shell_word(&command, profile->is_from_standard_input ? "FILE" : profile->path);
	bool any_private = false;
	int64_t cost = list_unnamed(profile, gaps, size, &list, &any_private);
	if (any_private)
		buf_puts(&command, " --debug-dir DIR");
	CLEANUP(drop_free)
	char *hint = xasprintf(
		"%s, then run: %s",
		any_private ? "put debug files or unstripped builds in DIR, or set DEBUGINFOD_URLS"
		: list.size ? "install -dbgsym packages or set DEBUGINFOD_URLS"
			    : "rebuild with -g; or fetch its debug file",
		buf_text(&command));
	if (list.size)
		remarks_add(remarks, cost > size / 100 ? REMARK_WARNING : REMARK_INFO, hint,
			    "no symbols for %s", buf_text(&list));
	else if (lineless && gaps[lineless].without_line > size / 4)
		remarks_add(remarks, REMARK_INFO, hint, "no source lines for %s",
			    path_base_name(profile->mappings.items[lineless].path));
}
