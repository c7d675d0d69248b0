// A command and its table of options. Parsing, help, man pages and completion all come from these
// tables. Each command is a file that registers itself:
//
//   enum { OPTION_TOP = 1 };
//   static const struct option_spec options[] = {
//           { OPTION_TOP, 0, "top", "N", "How many rows.", NULL },
//           { 0 },
//   };
//   COMMAND(report) = { .name = "report", .options = { options }, .run = run_report, ... };
#pragma once

#include "base/error.h"

// Values for option_spec.choices and command.operands, beside a list of words.
#define COMPLETE_FILES "<file>"
#define COMPLETE_FOLDERS "<folder>"
#define COMPLETE_PIDS "<pid>"
#define COMPLETE_COMMANDS "<command>"

struct option_spec {
	int id;		     // Not 0; passed back to the handler.
	char letter;	     // Or 0.
	const char *name;    // Without the dashes.
	const char *value;   // Such as "SIZE", or NULL for a switch.
	const char *help;    // Whole sentences.
	const char *choices; // What the shell offers: NULL, COMPLETE_*, or words between spaces.
};

struct command {
	const char *name;
	int rank; // Its place in lists: record 1, report 2, diff 3, symbolize 4, daemon 5,
		  // doctor 6.
	const char *summary;	 // Lower case, no full stop.
	const char *usage;	 // One form on each line, after "cairn NAME ".
	const char *description; // Paragraphs, each on one line.
	const char *examples;	 // One command on each line.
	const char *operands;	 // As option_spec.choices. With COMPLETE_COMMANDS the first operand
			      // ends the options, since the rest are that command's.
	const struct option_spec *options[3]; // Tables that end with { 0 }; commands may share one.
	int failure_status;
	// argv[0] is the command's name. Returns the exit status.
	int (*run)(const struct command *command, int argc, char **argv);
};

#define COMMAND(identifier)                                                          \
	static const struct command identifier##_command;                            \
	__attribute__((used, section("cairn_commands"))) static const struct command \
		*const identifier##_entry = &identifier##_command;                   \
	static const struct command identifier##_command

// `value` is NULL for a switch. An error is put after the option's name.
typedef struct error *option_handler(void *data, int id, const char *value);

struct operands {
	int count;
	char **words; // Within argv, and followed by NULL.
};

// Calls the handler for each option in order, and moves the operands together. For -h and --help
// it prints the help and exits.
struct error *command_parse(const struct command *command, int argc, char **argv,
			    option_handler *handler, void *data, struct operands *operands);

// Adds the hint that points to the command's help.
struct error *command_usage_error(const struct command *command, struct error *err);

// Prints the error and returns the command's failure status.
int command_fail(const struct command *command, struct error *err);

// The commands by rank, and a command's options in order: NULL after the last.
const struct command *command_at(size_t index);
const struct option_spec *command_option_at(const struct command *command, size_t index);

const struct command *command_find(const char *name);
