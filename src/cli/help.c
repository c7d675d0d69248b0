#include "cli/command.h"
#include "cli/help_text.h"

enum {
	OPTION_MAN = 1,
	OPTION_COMPLETION
};

static const struct option_spec options[] = {
	{ OPTION_MAN, 0, "man", NULL, "Print the man page's source.", NULL },
	{ OPTION_COMPLETION, 0, "completion", NULL, "Print the completion script for bash.", NULL },
	{ 0 },
};

static struct error *choose_form(void *form, int id, const char *value)
{
	(void)value;
	*(int *)form = id;
	return NULL;
}

static int run_help(const struct command *self, int argc, char **argv)
{
	int form = 0;
	struct operands operands;
	struct error *err = command_parse(self, argc, argv, choose_form, &form, &operands);
	if (err)
		return command_fail(self, err);
	const struct command *command = operands.count ? command_find(operands.words[0]) : NULL;
	if (operands.count && !command)
		return command_fail(self, error_hint(error_create("there is no command '%s'",
								  operands.words[0]),
						     "'cairn help' lists them"));
	if (form == OPTION_COMPLETION)
		help_print_completion(stdout);
	else if (form == OPTION_MAN)
		help_print_man_page(command, stdout);
	else if (command)
		help_print_command(command, stdout);
	else
		help_print_overview(stdout);
	return 0;
}

COMMAND(help) = {
	.name = "help",
	.rank = 7,
	.summary = "explain a command",
	.usage = "[--man] [COMMAND]\n--completion",
	.description = "Lists the commands, or explains one.",
	.examples = "cairn help record\nsource <(cairn help --completion)",
	.operands = "record report diff symbolize daemon doctor",
	.options = { options },
	.failure_status = 2,
	.run = run_help,
};
