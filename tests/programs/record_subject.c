// A program for `record` to start or find. Each line of input makes it leak 1 MiB and answer; it
// reports the signals that it gets, and ends with status 7 at the end of its input or on TERM.
#include "program.h"

#include <signal.h>

static void report_signal(int number)
{
	char line[] = "signal 00\n";
	line[7] = (char)('0' + number / 10);
	line[8] = (char)('0' + number % 10);
	if (write(STDOUT_FILENO, line, sizeof(line) - 1) < 0 || number == SIGTERM)
		_exit(7);
}

NOINLINE static void leak_on_request(void)
{
	void *block = malloc(1 << 20);
	KEEP(block);
}

int main(void)
{
	static const int reported[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2 };
	for (size_t i = 0; i < sizeof(reported) / sizeof(reported[0]); i++)
		signal(reported[i], report_signal);
	dprintf(STDOUT_FILENO, "ready %d\n", getpid());
	while (await_line()) {
		leak_on_request();
		say("leaked");
	}
	return 7;
}
