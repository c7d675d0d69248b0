#include "traced/daemon.h"

#include "base/clock.h"
#include "base/units.h"
#include "cli/command.h"
#include "recording/launch.h"

#define DEFAULT_WAIT_MS 10000
#define LONGEST_WAIT_NS (24 * 3600 * NS_PER_S)

enum {
	OPTION_ATTACH = 1,
	OPTION_WAIT,
	OPTION_USER_PROCESSES,
	OPTION_USER_MEMORY,
	OPTION_QUIET,
};

static const struct option_spec daemon_option_table[] = {
	{ OPTION_ATTACH, 0, "attach", NULL,
	  "Enter a process with ptrace if a heap config names it, by pid or command line, and it "
	  "has no client.",
	  NULL },
	{ OPTION_WAIT, 0, "wait", "TIME",
	  "How long COMMAND waits for a recording to claim it before it runs unprofiled: 10s.",
	  NULL },
	{ OPTION_USER_PROCESSES, 0, "user-processes", "N",
	  "How many heaps of one user's processes are profiled at once: 512. Root and the daemon's "
	  "own user have no limit.",
	  NULL },
	{ OPTION_USER_MEMORY, 0, "user-memory", "SIZE",
	  "How much of the daemon's memory such a user's processes may take: a quarter of the "
	  "machine's.",
	  NULL },
	{ OPTION_QUIET, 'q', "quiet", NULL, "Log warnings only.", NULL },
	{ 0 },
};

static struct error *parse_wait(const char *text, uint32_t *wait_ms)
{
	uint64_t ns;
	struct error *err = parse_duration(text, &ns);
	if (err)
		return err;
	if (ns < NS_PER_MS || ns > LONGEST_WAIT_NS)
		return error_create("'%s' is not between 1ms and 24h", text);
	*wait_ms = (uint32_t)(ns / NS_PER_MS);
	return NULL;
}

static struct error *take_option(void *data, int id, const char *value)
{
	struct daemon_options *options = data;
	uint64_t number = 0;
	struct error *err = NULL;
	switch (id) {
	case OPTION_ATTACH:
		options->attach = true;
		break;
	case OPTION_WAIT:
		err = parse_wait(value, &options->wait_ms);
		break;
	case OPTION_USER_PROCESSES:
		err = parse_number(value, 1, INT32_MAX, &number);
		options->user_limits.processes = (uint32_t)number;
		break;
	case OPTION_USER_MEMORY:
		err = parse_size(value, &options->user_limits.memory_bytes);
		if (!err && !options->user_limits.memory_bytes)
			err = error_create("the limit must be above 0");
		break;
	default:
		options->quiet = true;
	}
	return err;
}

static int run_daemon(const struct command *command, int argc, char **argv)
{
	struct daemon_options options = { 0 };
	struct operands operands;
	struct error *err = command_parse(command, argc, argv, take_option, &options, &operands);
	if (!err && options.wait_ms && !operands.count)
		err = command_usage_error(command, error_create("--wait needs a COMMAND"));
	if (err)
		return command_fail(command, err);
	int status = command->failure_status;
	if (operands.count) {
		options.command = operands.words;
		options.wait_ms = options.wait_ms ?: DEFAULT_WAIT_MS;
		err = launch_check(options.command[0], &status);
	}
	err = err ?: daemon_run(&options);
	if (!err)
		return 0;
	error_report(err);
	return status;
}

COMMAND(daemon) = {
	.name = "daemon",
	.rank = 5,
	.summary = "serve Perfetto's traced, as heapprofd and traced_perf do",
	.usage = "[OPTIONS]\n"
		 "[OPTIONS] -- COMMAND...",
	.description =
		"Offers the data sources android.heapprofd, linux.perf and perfetto.metatrace to "
		"Perfetto's traced, so that heap and CPU profiles land in the traces that "
		"`perfetto` "
		"records. It looks for traced at $PERFETTO_PRODUCER_SOCK_NAME, else in "
		"/run/perfetto, "
		"else at /tmp/perfetto-producer, and outlives its restarts.\n"
		"Without a command it serves the whole machine until SIGTERM. Heaps are taken from "
		"programs started with LD_PRELOAD=libcairn.so, or from any program with --attach. "
		"SIGUSR1 dumps every heap.\n"
		"With a command, that program takes over cairn's pid and a private daemon runs "
		"beside "
		"it, with the same rights, for that process only. The daemon exits when the "
		"recording stops, or when the program or traced goes away.",
	.examples = "sudo cairn daemon --attach\n"
		    "cairn daemon -- ./server --port 8080",
	.operands = COMPLETE_COMMANDS,
	.options = { daemon_option_table },
	.failure_status = 2,
	.run = run_daemon,
};
