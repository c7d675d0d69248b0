// Puts the client into the environment of a program that is about to be run, or takes it out. The
// caller provides the memory, since this runs in vfork children.
#pragma once

#include "client/client.h"

// What an environment holds.
struct environment {
	char *const *entries;
	size_t count;
	const char *preload; // The values of the two variables, or NULL.
	const char *contact;
	bool preloads_client;
};

// `entries` may be NULL.
struct environment environment_read(char *const *entries);

// Whether it names an engine other than this one, as when cairn is run under cairn.
bool environment_has_other_engine(const struct environment *environment,
				  const struct wire_contact *contact);

// The bytes that environment_rewrite() needs.
size_t environment_rewrite_size(const struct environment *environment, const char *library);

// What the kernel put on the stack.
char **environment_at_exec(void);

// Takes what environment_rewrite() added, in the program that ran this one, out of `environ`. A
// program that is given an empty environment then finds it empty.
void environment_hide_additions(void);

// Returns a copy, in `memory`, that has `library` and `contact`; or, if `contact` is NULL, that no
// longer preloads the client.
char **environment_rewrite(const struct environment *environment, const char *library,
			   const struct wire_contact *contact, void *memory);
