#include "cli/help_text.h"

#include <string.h>

enum {
	WIDTH = 80,
	HELP_COLUMN = 26
};

bool help_next_line(const char **text, const char **line, int *length)
{
	if (!*text || !**text)
		return false;
	*line = *text;
	*length = (int)strcspn(*text, "\n");
	*text += *length + ((*text)[*length] == '\n');
	return true;
}

// The cursor is at column `indent` already.
static void print_wrapped(FILE *out, const char *text, int length, int indent)
{
	int column = indent;
	for (const char *end = text + length; text < end; text += strspn(text, " ")) {
		int word = (int)strcspn(text, " \n");
		if (column > indent && column + 1 + word > WIDTH)
			column = fprintf(out, "\n%*s", indent, "") - 1;
		column += fprintf(out, "%s%.*s", column > indent ? " " : "", word, text);
		text += MAX(word, 1);
	}
	fputc('\n', out);
}

static void print_option(FILE *out, const struct option_spec *option)
{
	int column =
		option->letter ? fprintf(out, "  -%c, ", option->letter) : fprintf(out, "      ");
	column += fprintf(out, "--%s", option->name);
	if (option->value)
		column += fprintf(out, " %s", option->value);
	if (column + 2 > HELP_COLUMN)
		fprintf(out, "\n%*s", HELP_COLUMN, "");
	else
		fprintf(out, "%*s", HELP_COLUMN - column, "");
	print_wrapped(out, option->help, (int)strlen(option->help), HELP_COLUMN);
}

void help_print_command(const struct command *command, FILE *out)
{
	const char *line, *label = "usage:";
	int length;
	for (const char *text = command->usage; help_next_line(&text, &line, &length); label = "")
		fprintf(out, "%-6s cairn %s %.*s\n", label, command->name, length, line);
	for (const char *text = command->description; help_next_line(&text, &line, &length);) {
		if (!length)
			continue;
		fputc('\n', out);
		print_wrapped(out, line, length, 0);
	}
	fputs("\nOptions:\n", out);
	const struct option_spec *option;
	for (size_t i = 0; (option = command_option_at(command, i)); i++)
		print_option(out, option);
	print_option(out, &(struct option_spec){
				  .letter = 'h', .name = "help", .help = "Show this help." });
	if (command->examples)
		fputs("\nExamples:\n", out);
	for (const char *text = command->examples; help_next_line(&text, &line, &length);)
		fprintf(out, "  %.*s\n", length, line);
}

void help_print_overview(FILE *out)
{
	fputs("cairn, a " CAIRN_SUMMARY "\n\nusage: cairn COMMAND [OPTIONS]\n\n", out);
	const struct command *command;
	for (size_t i = 0; (command = command_at(i)); i++)
		fprintf(out, "  %-11s%s\n", command->name, command->summary);
	fputs("\nTo begin:\n"
	      "  cairn record -- ./server\n"
	      "  cairn report\n"
	      "\n'cairn COMMAND --help' lists a command's options; 'cairn --version' gives the "
	      "version.\n",
	      out);
}
