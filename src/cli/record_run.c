#include "cli/record_run.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/units.h"
#include "cli/record_program.h"
#include "cli/status_line.h"
#include "heap/listener.h"
#include "heap/service.h"
#include "recording/output_file.h"
#include "recording/process_watch.h"
#include "report/summary.h"
#include "trace/file_sink.h"
#include "traced/metatrace_source.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define DEFAULT_OUTPUT "cairn.pftrace"
#define DEFAULT_MAX_SIZE GIB
#define QUIET_WAIT_NS (200 * NS_PER_MS)
#define FLUSH_TIMEOUT_MS 1000

struct run {
	struct record_plan *plan;
	const struct record_options *options;
	struct output_file file;
	struct record_program program;
	struct loop *loop;
	struct sink *sink;
	struct heap_service *heap_service;
	struct recording *recording; // NULL once the file is finished.
	struct metatrace_source *metatrace;
	struct process_watch *watch;
	struct status_line status_line;
	struct loop_timer duration_timer, waiting_timer, flush_timer, clear_timer;
	uint64_t start_ns;
	const char *end_reason; // Set when the recording is to end.
	size_t pids_refused;	// Of those given with --pid.
	bool started;
	bool failed;
};

static void end_soon(struct run *run, const char *reason)
{
	if (!run->end_reason)
		run->end_reason = reason;
}

static void on_duration(void *run)
{
	end_soon(run, "the time was up");
}

static void on_guardrail(void *run)
{
	struct run *self = run;
	if (self->plan->config.source_count == 1)
		end_soon(self, "a guardrail was hit");
}

static void on_init_exiting(void *run)
{
	end_soon(run, "the last process ended");
}

static void on_write_failed(void *run)
{
	end_soon(run, "the file could not be written");
}

static void post_write_failed(void *run)
{
	loop_post(((struct run *)run)->loop, on_write_failed, run);
}

static void on_flush_timer(void *run)
{
	recording_flush(((struct run *)run)->recording, FLUSH_TIMEOUT_MS);
}

static void on_clear_timer(void *run)
{
	recording_clear_incremental_state(((struct run *)run)->recording);
}

static void say_what_is_awaited(void *data)
{
	enum {
		MOST_NAMED = 3
	};
	struct run *run = data;
	CLEANUP(drop_vec) pid_list pids = { 0 };
	CLEANUP(buf_deinit) struct buf names = { 0 };
	if (run->program.is_child)
		record_program_tree_runs(&run->program, &pids);
	else
		process_watch_list(run->watch, &pids);
	for (size_t i = 0; i < MIN(pids.count, MOST_NAMED); i++) {
		struct proc_stat stat;
		if (!proc_read_stat(pids.items[i], &stat))
			buf_printf(&names, "%s%s (pid %d)", names.size ? ", " : "", stat.comm,
				   pids.items[i]);
	}
	if (names.size)
		log_info("%s has ended; waiting for background processes: %s%s.%s",
			 run->options->command[0], buf_text(&names),
			 pids.count > MOST_NAMED ? " and more" : "",
			 run->program.is_child ? " Ctrl-C ends the recording." : "");
}

static void program_has_ended(struct run *run)
{
	if (run->recording)
		loop_timer_start(run->loop, &run->waiting_timer, QUIET_WAIT_NS, 0,
				 say_what_is_awaited, run);
}

static void note_exit(struct run *run, pid_t pid, int wait_status)
{
	bool is_target =
		pid == run->program.launch.pid || pid_list_contains(&run->options->pids, pid);
	if (run->recording && (is_target || (wait_status > 0 && WIFSIGNALED(wait_status))))
		recording_note_exit(run->recording, pid, wait_status);
}

// Names, `all` and configs that name no pid wait for processes still to come.
static bool ends_with_its_targets(const struct run *run)
{
	return run->options->command || (run->options->pids.count && !run->options->names.count);
}

static void on_watched_ended(void *data, pid_t pid, int wait_status)
{
	struct run *run = data;
	note_exit(run, pid, wait_status);
	if (run->program.is_child)
		return;
	if (pid == run->program.launch.pid) {
		run->program.running = false;
		program_has_ended(run);
	}
	if (ends_with_its_targets(run) && !process_watch_count(run->watch))
		end_soon(run, "the last process ended");
}

static void reap_children(struct run *run)
{
	int wait_status;
	for (pid_t pid; (pid = record_program_reap(&run->program, &wait_status));) {
		bool is_program = pid == run->program.launch.pid;
		if (process_watch_remove(run->watch, pid) || is_program)
			note_exit(run, pid, wait_status);
		if (is_program)
			program_has_ended(run);
	}
	if (!record_program_tree_runs(&run->program, NULL))
		end_soon(run, "the last process ended");
}

static void on_signal(void *data, const struct signalfd_siginfo *info)
{
	struct run *run = data;
	// The program may have ended a moment ago, and then the signal is not for it.
	if (run->program.is_child)
		reap_children(run);
	if (info->ssi_signo == SIGCHLD)
		return;
	if (info->ssi_signo == SIGUSR1) {
		if (run->recording)
			recording_dump(run->recording);
	} else if (run->program.running) {
		if (info->ssi_signo != SIGINT)
			record_program_forward(&run->program, info);
	} else if (info->ssi_signo != SIGUSR2) {
		end_soon(run, "it was interrupted");
	}
}

static void on_heap_process(void *data, pid_t pid)
{
	struct run *run = data;
	if (pid != run->program.launch.pid)
		process_watch_add(run->watch, pid);
}

static bool on_heap_refused(void *data, pid_t pid, const struct error *why)
{
	struct run *run = data;
	const struct record_options *options = run->options;
	if (!pid_list_contains(&options->pids, pid))
		return false;
	bool nothing_left = ++run->pids_refused >= options->pids.count && !options->names.count &&
			    !recording_stats(run->recording).has_cpu;
	if (!options->heap && !nothing_left)
		return false;
	log_with_hints("", why->message, why->hint);
	run->failed = true;
	end_soon(run, "the heap could not be recorded");
	return true;
}

static char *describe_progress(void *data)
{
	struct run *run = data;
	struct recording_stats stats = recording_stats(run->recording);
	struct buf text = { 0 };
	buf_printf(&text, "cairn: %s", format_duration(monotonic_ns() - run->start_ns).text);
	if (stats.heap.processes_seen)
		buf_printf(&text, ", heap %s (peak %s)", format_size(stats.heap.live_bytes).text,
			   format_size(stats.heap.peak_bytes).text);
	if (stats.heap.processes > 1)
		buf_printf(&text, " in %u processes", stats.heap.processes);
	if (stats.has_cpu)
		buf_printf(&text, ", %s CPU samples", format_count(stats.cpu.samples).text);
	uint64_t lost = stats.heap.lost_records + stats.cpu.lost + stats.cpu.skipped;
	if (lost)
		buf_printf(&text, ", %s lost", format_count(lost).text);
	buf_printf(&text, ", file %s", format_size(file_sink_size(run->sink)).text);
	return buf_take(&text);
}

static struct error *take_signals(struct run *run)
{
	static const int taken[] = { SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2 };
	struct error *err = NULL;
	for (size_t i = 0; !err && i < ARRAY_SIZE(taken); i++) {
		struct sigaction action;
		sigaction(taken[i], NULL, &action);
		// Under nohup a recording goes on when the terminal has gone.
		if (taken[i] != SIGHUP || action.sa_handler != SIG_IGN || run->options->command)
			err = loop_on_signal(run->loop, taken[i], on_signal, run);
	}
	return err;
}

static void watch_targets(struct run *run)
{
	const struct record_options *options = run->options;
	bool descendants =
		ends_with_its_targets(run) && !run->program.is_child && !options->no_children;
	run->watch = process_watch_create(run->loop, descendants, on_watched_ended, run);
	CLEANUP(drop_vec) pid_list pids = { 0 };
	if (options->exec)
		VEC_PUSH(&pids, run->program.launch.pid);
	VEC_EACH(pid, &options->pids)
		VEC_PUSH(&pids, *pid);
	if (descendants && !options->exec)
		proc_add_descendants(&pids);
	VEC_EACH(pid, &pids)
		process_watch_add(run->watch, *pid);
}

static struct error *start_recording(struct run *run, int *fd)
{
	const struct record_options *options = run->options;
	struct error *err = loop_create(&run->loop);
	if (err || (err = take_signals(run)))
		return err;
	watch_targets(run);
	uint64_t max_size =
		options->max_size ? options->max_size : run->plan->config.max_file_size_bytes;
	run->sink = file_sink_create(
		take_fd(fd),
		&(struct file_sink_options){ .path = run->file.pattern,
					     .max_size = max_size ? max_size : DEFAULT_MAX_SIZE,
					     .on_failure = post_write_failed,
					     .context = run });
	if (record_plan_has(run->plan, CONFIG_HEAP))
		run->heap_service = heap_service_create(run->loop, NULL);
	run->recording = recording_create(&(struct recording_options){
		.loop = run->loop,
		.heap_service = run->heap_service,
		.sink = run->sink,
		.skip_symbol_prefix = record_plan_skipped_prefixes(run->plan),
		.observer = { on_heap_process, on_heap_refused, on_guardrail, on_init_exiting,
			      run } });
	if (record_plan_has(run->plan, CONFIG_METATRACE))
		run->metatrace = metatrace_source_start(run->loop, run->sink);
	err = record_plan_start(run->plan, run->recording, run->heap_service,
				run->program.launch.pid);
	while (!err && !run->failed && recording_is_entering(run->recording))
		loop_step(run->loop, -1);
	return err;
}

static void start_timer(struct run *run, struct loop_timer *timer, uint32_t period_ms,
			loop_callback *callback)
{
	if (period_ms)
		loop_timer_start(run->loop, timer, period_ms * NS_PER_MS, period_ms * NS_PER_MS,
				 callback, run);
}

// A mistyped name would otherwise look like a recording that works.
static void tell_of_absent_names(const struct record_options *options)
{
	CLEANUP(drop_vec) pid_list all = { 0 };
	if (options->names.count)
		proc_list_processes(&all);
	VEC_EACH(name, &options->names) {
		bool runs = false;
		for (size_t i = 0; !runs && i < all.count; i++)
			runs = all.items[i] != getpid() && proc_has_name(all.items[i], *name);
		if (!runs)
			log_info("no process is named '%s' yet; waiting for one to start", *name);
	}
}

static void begin(struct run *run)
{
	const struct record_options *options = run->options;
	const struct config_trace *config = &run->plan->config;
	run->started = true;
	run->start_ns = monotonic_ns();
	uint64_t duration_ns =
		options->duration_ns ? options->duration_ns : config->duration_ms * NS_PER_MS;
	if (duration_ns)
		loop_timer_start(run->loop, &run->duration_timer, duration_ns, 0, on_duration, run);
	start_timer(run, &run->flush_timer, config->flush_period_ms, on_flush_timer);
	start_timer(run, &run->clear_timer, config->clear_period_ms, on_clear_timer);
	if (run->heap_service) {
		VEC_EACH(pid, &options->pids)
			recording_follow_memory(run->recording, *pid);
		if (options->command && !run->plan->library)
			recording_follow_memory(run->recording, run->program.launch.pid);
	}
	if (options->quiet || options->exec)
		return;
	tell_of_absent_names(options);
	if (!options->command && duration_ns)
		log_info("recording to %s for %s", run->file.path,
			 format_duration(duration_ns).text);
	else if (!options->command)
		log_info("recording to %s; Ctrl-C ends it", run->file.path);
	status_line_start(&run->status_line, run->loop, describe_progress, run);
}

static void finish_file(struct run *run)
{
	struct loop_timer *timers[] = { &run->duration_timer, &run->waiting_timer,
					&run->flush_timer, &run->clear_timer };
	for (size_t i = 0; i < ARRAY_SIZE(timers); i++)
		loop_timer_stop(run->loop, timers[i]);
	status_line_stop(&run->status_line);
	recording_finish(take_ptr(&run->recording),
			 run->end_reason ? run->end_reason : "it could not start",
			 run->program.running ? 0 : record_program_cpu_ns(&run->program));
	heap_service_destroy(take_ptr(&run->heap_service));
	if (run->metatrace)
		metatrace_source_stop(take_ptr(&run->metatrace));
	struct error *err = file_sink_finish(take_ptr(&run->sink));
	run->failed |= err != NULL;
	error_report(err);
	if (run->started && !run->failed && !run->options->quiet && run->file.is_regular)
		error_warn(summary_write(run->file.path, stderr));
}

static struct error *prepare(struct run *run)
{
	const struct record_options *options = run->options;
	const char *output = options->output ? options->output : run->plan->config.output_path;
	CLEANUP(drop_fd) int fd = -1;
	struct error *err = output_file_open(&run->file, output ? output : DEFAULT_OUTPUT,
					     !options->command, &fd);
	if (!err && options->command) {
		struct launch_request request = { .command = options->command,
						  .library = run->plan->library };
		if (request.library)
			request.environment = heap_listener_environment(run->plan->listener);
		err = record_program_launch(&run->program, &request, options->exec);
	} else {
		launch_prepare_engine();
	}
	return err ? err : start_recording(run, &fd);
}

// The file takes its name only when there is something to record, so that a failure to start never
// displaces an earlier recording.
static struct error *go(struct run *run)
{
	const pid_list *pids = &run->options->pids;
	if (run->program.running && !launch_release(&run->program.launch)) {
		end_soon(run, "the command could not be run");
		return NULL;
	}
	pid_t subject = pids->count ? pids->items[0] : run->program.launch.pid;
	struct error *err = output_file_publish(&run->file, subject ? subject : getpid());
	if (!err)
		begin(run);
	return err;
}

int record_run(struct record_plan *plan)
{
	struct run run = { .plan = plan, .options = plan->options };
	struct error *err = prepare(&run);
	if (!err && !run.failed)
		err = go(&run);
	run.failed |= err != NULL;
	error_report(err);
	if (run.program.running && run.failed)
		launch_abort(&run.program.launch);
	while (!run.failed && !run.end_reason)
		loop_step(run.loop, -1);
	if (run.recording)
		finish_file(&run);
	while (run.watch && run.program.is_child && run.program.running)
		loop_step(run.loop, -1);
	process_watch_destroy(run.watch);
	loop_destroy(run.loop);
	output_file_deinit(&run.file);
	record_program_deinit(&run.program);
	return run.failed ? EXIT_CAIRN_FAILED : run.program.is_child ? run.program.exit_status : 0;
}
