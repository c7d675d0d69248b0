#include "cli/help_text.h"

#include <ctype.h>
#include <string.h>

static void print_escaped(FILE *out, const char *text, int length)
{
	// A line that starts with a dot or a quote would be read as a request.
	fputs("\\&", out);
	for (int i = 0; i < length; i++) {
		if (text[i] == '\\')
			fputs("\\e", out);
		else if (text[i] == '-')
			fputs("\\-", out);
		else if (text[i] == '\'')
			fputs("\\(aq", out);
		else
			fputc(text[i], out);
	}
}

static void print_text(FILE *out, const char *text)
{
	print_escaped(out, text, (int)strlen(text));
}

// Each line of the text, after the prefix.
static void print_lines(FILE *out, const char *prefix, const char *text)
{
	const char *line;
	int length;
	while (help_next_line(&text, &line, &length)) {
		if (!length)
			continue;
		fputs(prefix, out);
		print_escaped(out, line, length);
		fputc('\n', out);
	}
}

static void print_option(FILE *out, const struct option_spec *option)
{
	fputs(".TP\n", out);
	if (option->letter)
		fprintf(out, "\\fB\\-%c\\fR, ", option->letter);
	fputs("\\fB\\-\\-", out);
	print_text(out, option->name);
	fputs("\\fI ", out);
	print_text(out, option->value ? option->value : "");
	fputs("\\fR\n", out);
	print_lines(out, "", option->help);
}

static void print_command_page(const struct command *command, FILE *out)
{
	fputs(".TH CAIRN\\-", out);
	for (const char *at = command->name; *at; at++)
		fputc(toupper((unsigned char)*at), out);
	fprintf(out, " 1 \"\" \"cairn %s\"\n.SH NAME\ncairn\\-%s \\- ", CAIRN_VERSION,
		command->name);
	print_text(out, command->summary);
	fputs("\n.SH SYNOPSIS\n.nf\n", out);
	char prefix[64];
	snprintf(prefix, sizeof(prefix), "\\fBcairn %s\\fR ", command->name);
	print_lines(out, prefix, command->usage);
	fputs(".fi\n.SH DESCRIPTION\n", out);
	print_lines(out, ".PP\n", command->description);
	fputs(".SH OPTIONS\n", out);
	const struct option_spec *option;
	for (size_t i = 0; (option = command_option_at(command, i)); i++)
		print_option(out, option);
	if (command->examples) {
		fputs(".SH EXAMPLES\n.nf\n", out);
		print_lines(out, "", command->examples);
		fputs(".fi\n", out);
	}
	fprintf(out, ".SH EXIT STATUS\n%d if cairn itself fails.\n.SH SEE ALSO\n.BR cairn (1)\n",
		command->failure_status);
}

void help_print_man_page(const struct command *command, FILE *out)
{
	if (command) {
		print_command_page(command, out);
		return;
	}
	fputs(".TH CAIRN 1 \"\" \"cairn " CAIRN_VERSION "\"\n"
	      ".SH NAME\ncairn \\- " CAIRN_SUMMARY "\n"
	      ".SH SYNOPSIS\n\\fBcairn\\fR \\fICOMMAND\\fR [\\fIOPTIONS\\fR]\n"
	      ".SH DESCRIPTION\n"
	      "cairn shows which lines of a program hold its memory and use its time. The program\n"
	      "needs no rebuild and no frame pointers. Recordings are Perfetto traces.\n"
	      ".SH COMMANDS\n",
	      out);
	for (size_t i = 0; (command = command_at(i)); i++) {
		fprintf(out, ".TP\n.BR cairn\\-%s (1)\n", command->name);
		print_lines(out, "", command->summary);
	}
	fputs(".SH ENVIRONMENT\n"
	      ".TP\n.B CAIRN_RUN_DIR\nWhere dormant clients and recordings meet. By default\n"
	      "/run/cairn for root and $XDG_RUNTIME_DIR/cairn for a user.\n"
	      ".TP\n.B DEBUGINFOD_URLS\nServers from which to fetch debug files.\n"
	      ".TP\n.B NO_COLOR\nTurns colour off.\n"
	      ".TP\n.B PERFETTO_PRODUCER_SOCK_NAME\nThe socket of Perfetto's traced.\n",
	      out);
}
