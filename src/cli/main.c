#include "base/alloc.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/help_text.h"

#include <errno.h>

static int refuse_command(const char *typed)
{
	struct error *err = error_create("there is no command '%s'", typed);
	const struct command *command;
	for (size_t i = 0; (command = command_at(i)); i++)
		if (text_is_near(typed, command->name))
			error_hint(err, "did you mean 'cairn %s'?", command->name);
	if (!err->hint && typed[0] != '-') {
		CLEANUP(buf_deinit) struct buf word = { 0 };
		text_append_shell_word(&word, typed);
		error_hint(err, "to profile a program, run: cairn record -- %s", buf_text(&word));
	}
	error_report(error_hint(err, "'cairn help' lists the commands"));
	return 2;
}

int main(int argc, char **argv)
{
	if (argc < 2) {
		help_print_overview(stderr);
		return 2;
	}
	const char *name = argv[1];
	if (!strcmp(name, "--version") || !strcmp(name, "-V") || !strcmp(name, "version")) {
		puts("cairn " CAIRN_VERSION);
		return 0;
	}
	if (!strcmp(name, "--help") || !strcmp(name, "-h"))
		name = "help";
	const struct command *command = command_find(name);
	if (!command)
		return refuse_command(name);
	alloc_failure_status = command->failure_status;
	int status = command->run(command, argc - 1, argv + 1);
	if (!status && fflush(stdout))
		return command_fail(command, error_from_errno(errno, "cannot write the output"));
	return status;
}
