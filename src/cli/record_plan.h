// The sources that `record` is to run, from its options or its config, and what a started program
// needs for them. Making a plan starts no thread, so the program can be forked afterwards.
#pragma once

#include "cli/record_options.h"
#include "recording/config.h"
#include "recording/recording.h"

struct record_plan {
	const struct record_options *options;
	struct config_trace config;
	// A source was asked for by name or by a config, so its failure is an error.
	bool sources_required;
	bool use_timers;
	struct heap_listener *listener; // Until the heap service takes it over.
	char *library;			// To preload, or NULL.
	struct error *heap_caveat;	// Why the program's heap is unseen, or seen only in part.
};

// The plan is to be released even after an error.
struct error *record_plan_init(struct record_plan *plan, const struct record_options *options);
void record_plan_deinit(struct record_plan *plan);

bool record_plan_has(const struct record_plan *plan, enum config_kind kind);

// The skip_symbol_prefix of the first heap source that has any.
struct heap_strings record_plan_skipped_prefixes(const struct record_plan *plan);

// Starts the heap and CPU sources. `program` waits before its exec, or is 0.
struct error *record_plan_start(struct record_plan *plan, struct recording *recording,
				struct heap_service *service, pid_t program);
