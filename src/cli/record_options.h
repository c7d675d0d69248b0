// What was asked of `cairn record`, checked for sense.
#pragma once

#include "base/proc.h"
#include "cli/command.h"
#include "cpu/config.h"
#include "heap/config.h"

struct record_options {
	char **command; // NULL if no program is to be started.
	pid_list pids;
	VEC(const char *) names;
	bool all;
	bool no_children;
	const char *config_path;

	// As typed: with neither, whichever can run.
	bool heap, cpu;

	uint64_t interval; // 0 unless it was given.
	VEC(char *) heaps;
	VEC(uint64_t) heap_intervals; // One for each of heaps; 0 for the general interval.
	VEC(char *) excluded_heaps;
	uint64_t ring_size;
	uint64_t dump_every_ns;
	struct cpu_config cpu_config;
	bool rate_given;

	uint64_t duration_ns; // 0 for no limit.
	uint64_t max_size;    // 0 unless it was given.
	const char *output;
	bool exec;
	bool quiet;

	// The last option given that concerns only that source.
	const char *heap_option, *cpu_option;
};

extern const struct option_spec record_option_table[];

// The options are to be released even after an error.
struct error *record_options_parse(struct record_options *options, const struct command *command,
				   int argc, char **argv);
void record_options_deinit(struct record_options *options);
