#include "cli/command.h"

#include "base/alloc.h"
#include "base/text.h"
#include "cli/help_text.h"

#include <stdio.h>

// The linker names the ends of the section that COMMAND() fills.
extern const struct command *const commands_start[] __asm__("__start_cairn_commands");
extern const struct command *const commands_stop[] __asm__("__stop_cairn_commands");

const struct command *command_at(size_t index)
{
	for (const struct command *const *entry = commands_start; entry < commands_stop; entry++) {
		size_t earlier = 0;
		for (const struct command *const *other = commands_start; other < commands_stop;
		     other++)
			earlier += (*other)->rank < (*entry)->rank;
		if (earlier == index)
			return *entry;
	}
	return NULL;
}

const struct command *command_find(const char *name)
{
	for (const struct command *const *entry = commands_start; entry < commands_stop; entry++)
		if (!strcmp((*entry)->name, name))
			return *entry;
	return NULL;
}

const struct option_spec *command_option_at(const struct command *command, size_t index)
{
	for (size_t table = 0; table < ARRAY_SIZE(command->options); table++)
		for (const struct option_spec *option = command->options[table];
		     option && option->id; option++)
			if (index-- == 0)
				return option;
	return NULL;
}

struct error *command_usage_error(const struct command *command, struct error *err)
{
	return error_hint(err, "see 'cairn %s --help'", command->name);
}

int command_fail(const struct command *command, struct error *err)
{
	error_report(err);
	return command->failure_status;
}

struct parser {
	const struct command *command;
	char **next; // The word after the one being read.
	option_handler *handler;
	void *data;
};

static struct error *unknown_option(const struct command *command, const char *typed)
{
	struct error *err = error_create("%s has no option '%s'", command->name, typed);
	const char *name = typed + strspn(typed, "-");
	const struct option_spec *option;
	for (size_t i = 0; (option = command_option_at(command, i)); i++)
		if (text_is_near(name, option->name) ||
		    (name[0] && name[1] && text_starts_with(option->name, name)))
			error_hint(err, "did you mean --%s?", option->name);
	return command_usage_error(command, err);
}

// `value` is what was joined to the option, or NULL.
static struct error *apply(struct parser *parser, const struct option_spec *option,
			   const char *value)
{
	if (value && !option->value)
		return error_create("--%s takes no value", option->name);
	if (!value && option->value) {
		if (!*parser->next)
			return error_hint(error_create("--%s needs a value", option->name),
					  "--%s %s: %s", option->name, option->value, option->help);
		value = *parser->next++;
	}
	return error_wrap(parser->handler(parser->data, option->id, value), "--%s", option->name);
}

static const struct option_spec *find_long(const struct command *command, const char *name)
{
	const struct option_spec *option;
	for (size_t i = 0; (option = command_option_at(command, i)); i++)
		if (!strcmp(option->name, name))
			break;
	return option;
}

// Names are never shortened: a prefix that works today would break when an option is added.
static struct error *parse_long(struct parser *parser, const char *word)
{
	const char *equals = strchr(word, '=');
	CLEANUP(drop_free) char *typed = xstrndup(word, strcspn(word, "="));
	const struct option_spec *option = find_long(parser->command, typed + 2);
	return option ? apply(parser, option, equals ? equals + 1 : NULL)
		      : unknown_option(parser->command, typed);
}

static struct error *parse_letters(struct parser *parser, const char *word)
{
	for (const char *at = word + 1; *at; at++) {
		const struct option_spec *option;
		for (size_t i = 0; (option = command_option_at(parser->command, i)); i++)
			if (option->letter == *at)
				break;
		if (!option)
			return unknown_option(parser->command, word);
		if (option->value)
			return apply(parser, option, at[1] ? at + 1 + (at[1] == '=') : NULL);
		struct error *err = apply(parser, option, NULL);
		if (err)
			return err;
	}
	return NULL;
}

struct error *command_parse(const struct command *command, int argc, char **argv,
			    option_handler *handler, void *data, struct operands *operands)
{
	struct parser parser = { command, argv + 1, handler, data };
	bool runs_command = command->operands && !strcmp(command->operands, COMPLETE_COMMANDS);
	bool options_ended = false;
	*operands = (struct operands){ .words = argv + 1 };
	// A command's words stay in place, so that ps still shows what was typed.
	while (parser.next < argv + argc) {
		char *word = *parser.next++;
		struct error *err = NULL;
		if (options_ended || word[0] != '-' || !word[1]) {
			if (runs_command) {
				*operands = (struct operands){ (int)(argv + argc - parser.next) + 1,
							       parser.next - 1 };
				return NULL;
			}
			operands->words[operands->count++] = word;
		} else if (!strcmp(word, "--")) {
			options_ended = true;
		} else if (!strcmp(word, "-h") || !strcmp(word, "--help")) {
			help_print_command(command, stdout);
			exit(0);
		} else {
			err = word[1] == '-' ? parse_long(&parser, word)
					     : parse_letters(&parser, word);
		}
		if (err)
			return err;
	}
	operands->words[operands->count] = NULL;
	return NULL;
}
