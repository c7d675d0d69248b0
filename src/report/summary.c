#include "report/summary.h"

#include "base/text.h"
#include "report/memory.h"
#include "report/tables.h"
#include "report/text.h"

#include <signal.h>

#define DEFAULT_RECORDING "cairn.pftrace"
#define HOLDER_ROWS 5
#define MAX_KILLED_SHOWN 2

static bool was_killed(const struct profile_process *process)
{
	return process->end == PROCESS_OOM_KILLED ||
	       (process->end == PROCESS_SIGNALED && process->status == SIGKILL);
}

static struct error *print_holders(struct terminal *terminal, const struct profile *profile,
				   uint32_t index)
{
	const struct profile_process *process = &profile->processes.items[index];
	CLEANUP(drop_free) char *pid = xasprintf("%d", process->pid);
	const char *pids[] = { pid };
	struct query query = { .pids = { pids, 1, 1 } };
	int64_t most = 0;
	VEC_EACH(snapshot, &profile->snapshots) {
		const struct profile_heap *heap = &profile->heaps.items[snapshot->heap];
		if (heap->process == index && snapshot->live_bytes > most) {
			most = snapshot->live_bytes;
			query.heap = heap->name;
		}
	}
	CLEANUP(selection_deinit) struct selection live = { 0 };
	struct error *err = query_run_metric(profile, &query, METRIC_LIVE, &live);
	if (err)
		return err;
	terminal_print(terminal, STYLE_BAD, "cairn: %s (pid %d) was killed by %s", process->name,
		       process->pid,
		       process->end == PROCESS_OOM_KILLED ? "the out-of-memory killer" : "SIGKILL");
	if (live.total)
		terminal_print(terminal, STYLE_PLAIN,
			       ", holding %s in %s:", figure_of(UNIT_BYTES, live.total).text,
			       live.heap);
	terminal_newline(terminal);
	CLEANUP(table_deinit) struct table table = table_by_line(&live);
	CLEANUP(listing_deinit) struct listing listing = { .profile = profile, .headers = { "" } };
	for (size_t i = 0;
	     i < MIN(table.count, HOLDER_ROWS) && table.items[i].self >= live.total / 100; i++) {
		struct listing_row *row = listing_add_stack(&listing, table.items[i].stack);
		row->cells[0] = figure_of(UNIT_BYTES, table.items[i].self);
		row->cells[1] = figure_of_share(table.items[i].self, live.total);
	}
	listing_print(&listing, terminal);
	return NULL;
}

// Only this needs stacks, so only then is the file read in full.
static struct error *print_killed(struct terminal *terminal, const char *path)
{
	CLEANUP(drop_profile) struct profile *profile = NULL;
	struct error *err = profile_load(path, NULL, &profile);
	size_t killed = 0;
	for (enum process_end end = PROCESS_OOM_KILLED; !err && end >= PROCESS_SIGNALED; end--) {
		for (uint32_t i = 0; !err && i < profile->processes.count; i++) {
			const struct profile_process *process = &profile->processes.items[i];
			if (process->end == end && was_killed(process) &&
			    ++killed <= MAX_KILLED_SHOWN)
				err = print_holders(terminal, profile, i);
		}
	}
	if (!err)
		memory_write_killed(terminal, profile);
	if (killed > MAX_KILLED_SHOWN) {
		terminal_print(terminal, STYLE_PLAIN, "cairn: %zu more processes were killed",
			       killed - MAX_KILLED_SHOWN);
		terminal_newline(terminal);
	}
	return err;
}

static void print_totals(struct text_report *text, const struct overview *overview)
{
	if (overview->has_heap) {
		terminal_print(&text->terminal, STYLE_PLAIN, "cairn: ");
		text_print_heap_totals(&text->terminal, overview);
	}
	if (overview->has_cpu) {
		terminal_print(&text->terminal, STYLE_PLAIN, "cairn: ");
		text_print_heading(text, &overview->cpu);
	}
}

static void print_next_step(struct terminal *terminal, const struct profile *profile)
{
	CLEANUP(buf_deinit) struct buf command = { 0 };
	buf_puts(&command, "cairn report");
	if (strcmp(profile->path, DEFAULT_RECORDING) != 0) {
		buf_puts(&command, *profile->path == '-' ? " ./" : " ");
		text_append_shell_word(&command, profile->path);
	}
	terminal_print(terminal, STYLE_PLAIN, "cairn: wrote %s (%s); next, run: ", profile->path,
		       format_size(profile->file_bytes).text);
	terminal_print(terminal, STYLE_BOLD, "%s", buf_text(&command));
	terminal_newline(terminal);
}

static struct error *print_summary(struct terminal terminal, const char *path)
{
	static const struct query everything;
	static const struct report_view view;
	CLEANUP(drop_profile) struct profile *profile = NULL;
	struct error *err =
		profile_load(path, &(struct profile_options){ .without_stacks = true }, &profile);
	CLEANUP(overview_deinit) struct overview overview = { 0 };
	if (!err)
		err = overview_init(&overview, profile, &everything);
	if (err)
		return err;
	struct text_report text = { profile, &view, terminal };
	print_totals(&text, &overview);
	VEC_EACH(remark, &overview.remarks) {
		if (remark->level != REMARK_WARNING || remark->from_recorder)
			continue;
		terminal_print(&terminal, STYLE_WARN, "cairn: warning: ");
		terminal_print(&terminal, STYLE_PLAIN, "%s", remark->text);
		terminal_newline(&terminal);
	}
	bool any_killed = false;
	VEC_EACH(process, &profile->processes)
		any_killed |= was_killed(process);
	err = any_killed ? print_killed(&terminal, path) : NULL;
	print_next_step(&terminal, profile);
	return err;
}

// Written in one piece, so that it is not mixed with the output of programs that go on.
struct error *summary_write(const char *path, FILE *out)
{
	struct report_view view = { 0 };
	report_view_detect(&view, out);
	CLEANUP(drop_free) char *text = NULL;
	size_t size = 0;
	FILE *memory = open_memstream(&text, &size);
	if (!memory)
		alloc_fail();
	struct error *err = print_summary(terminal_for(&view, memory), path);
	if (fclose(memory))
		alloc_fail();
	fwrite(text, 1, size, out);
	return err;
}
