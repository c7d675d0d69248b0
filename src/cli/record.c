#include "cli/record_run.h"
#include "recording/launch.h"

#include <fcntl.h>
#include <unistd.h>

// If a standard stream is closed, the first file that cairn opens would take its place. The
// stand-ins close on exec, so the program finds its streams as they were given.
static void hold_closed_streams(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDWR | O_CLOEXEC);
}

static int run_record(const struct command *self, int argc, char **argv)
{
	hold_closed_streams();
	CLEANUP(record_options_deinit) struct record_options options = { 0 };
	CLEANUP(record_plan_deinit) struct record_plan plan = { 0 };
	int status = self->failure_status;
	struct error *err = record_options_parse(&options, self, argc, argv);
	if (!err && options.command)
		err = launch_check(options.command[0], &status);
	if (!err)
		err = record_plan_init(&plan, &options);
	if (!err)
		return record_run(&plan);
	error_report(err);
	return status;
}

COMMAND(record) = {
	.name = "record",
	.rank = 1,
	.summary = "profile a program's heap and CPU time",
	.usage = "[OPTIONS] [--] COMMAND...\n"
		 "[OPTIONS] -p PID[,PID]\n"
		 "[OPTIONS] -n NAME\n"
		 "[OPTIONS] --all\n"
		 "--config FILE [COMMAND...]",
	.description =
		"Starts a program and follows its whole process tree, or records processes that "
		"run "
		"already. They need no rebuild and no frame pointers. 'cairn report' reads the "
		"file, "
		"even while it is written.\n"
		"A started program keeps its streams, terminal, signals and exit status. cairn "
		"exits "
		"with 125 if it fails itself, 126 if the command cannot be run and 127 if it is "
		"not "
		"found. With no started program left, Ctrl-C ends the recording.\n"
		"Sizes are written like 4096, 4k or 1.5M, and times like 30, 500ms, 2m or 1h.",
	.examples = "cairn record -- ./server --port 8080\n"
		    "cairn record --heap --exact -- cargo test\n"
		    "cairn record -n nginx -d 30s",
	.operands = COMPLETE_COMMANDS,
	.options = { record_option_table },
	.failure_status = EXIT_CAIRN_FAILED,
	.run = run_record,
};
