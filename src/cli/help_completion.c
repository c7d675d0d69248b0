#include "cli/help_text.h"

// Follows the tables. It walks the words typed so far to tell options from operands.
static const char completion_logic[] =
	"_cairn_offer() {\n"
	"    case $1 in\n"
	"    '" COMPLETE_FILES "') compopt -o default 2>/dev/null ;;\n"
	"    '" COMPLETE_FOLDERS "') compopt -o dirnames 2>/dev/null ;;\n"
	"    '" COMPLETE_PIDS
	"') mapfile -t COMPREPLY < <(cd /proc && compgen -G \"${2:-[0-9]}*\") ;;\n"
	"    '" COMPLETE_COMMANDS "')\n"
	"        compopt -o default 2>/dev/null\n"
	"        mapfile -t COMPREPLY < <(compgen -c -- \"$2\") ;;\n"
	"    *) mapfile -t COMPREPLY < <(compgen -W \"$1\" -- \"$2\") ;;\n"
	"    esac\n"
	"}\n\n"
	"_cairn() {\n"
	"    local typed=${COMP_WORDS[COMP_CWORD]} commands options operands choices word ended='' "
	"i\n"
	"    COMPREPLY=()\n"
	"    _cairn_describe \"${COMP_WORDS[1]}\"\n"
	"    if ((COMP_CWORD == 1)); then\n"
	"        _cairn_offer \"$commands\" \"$typed\"\n"
	"        return\n"
	"    fi\n"
	"    for ((i = 2; i < COMP_CWORD; i++)); do\n"
	"        word=${COMP_WORDS[i]}\n"
	"        if [[ -z $ended ]] && _cairn_takes_value \"${COMP_WORDS[1]} $word\"; then\n"
	"            [[ ${COMP_WORDS[i + 1]} == = ]] && ((i++))\n"
	"            if ((++i >= COMP_CWORD)); then\n"
	"                _cairn_offer \"$choices\" \"${typed#=}\"\n"
	"                return\n"
	"            fi\n"
	"        elif [[ -z $ended && $word == -* ]]; then\n"
	"            [[ $word == -- ]] && ended=yes\n"
	"        elif [[ $operands == '" COMPLETE_COMMANDS "' ]]; then\n"
	"            operands='" COMPLETE_FILES "' ended=yes\n"
	"        fi\n"
	"    done\n"
	"    [[ -z $ended && $typed == -* ]] && operands=$options\n"
	"    _cairn_offer \"$operands\" \"$typed\"\n"
	"}\n\n"
	"complete -F _cairn cairn\n";

static void print_describe(FILE *out)
{
	const struct command *command;
	const struct option_spec *option;
	fputs("_cairn_describe() {\n    commands='", out);
	for (size_t i = 0; (command = command_at(i)); i++)
		fprintf(out, "%s ", command->name);
	fputs("--help --version'\n    case $1 in\n", out);
	for (size_t i = 0; (command = command_at(i)); i++) {
		fprintf(out, "    %s) operands='%s' options='", command->name,
			command->operands ? command->operands : "");
		for (size_t k = 0; (option = command_option_at(command, k)); k++)
			fprintf(out, "--%s ", option->name);
		fputs("--help' ;;\n", out);
	}
	fputs("    esac\n}\n\n", out);
}

static void print_takes_value(FILE *out)
{
	const struct command *command;
	const struct option_spec *option;
	fputs("_cairn_takes_value() {\n    case $1 in\n", out);
	for (size_t i = 0; (command = command_at(i)); i++) {
		for (size_t k = 0; (option = command_option_at(command, k)); k++) {
			if (!option->value)
				continue;
			fprintf(out, "    '%s --%s'", command->name, option->name);
			if (option->letter)
				fprintf(out, " | '%s -%c'", command->name, option->letter);
			fprintf(out, ") choices='%s' ;;\n", option->choices ? option->choices : "");
		}
	}
	fputs("    *) return 1 ;;\n    esac\n}\n\n", out);
}

void help_print_completion(FILE *out)
{
	fputs("# bash completion for cairn, written by 'cairn help --completion'.\n\n", out);
	print_describe(out);
	print_takes_value(out);
	fputs(completion_logic, out);
}
