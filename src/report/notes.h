// What a reader must know to trust the numbers: what was lost, cut, unnamed or never recorded, and
// why a selection is empty. Every format shows these.
#pragma once

#include "report/query.h"

enum note_level {
	NOTE_INFO,
	NOTE_WARNING, // The numbers are incomplete, or there are none.
};

struct note {
	enum note_level level;
	char *text; // May quote names from the recording as they are.
	char *hint; // Or NULL.
};

struct notes {
	struct note *items;
	size_t count, capacity;
};

// Both append, and leave out what the list already says.
void notes_add_file(struct notes *notes, const struct profile *profile);
void notes_add_selection(struct notes *notes, const struct selection *selection);

// Writes the warnings to standard error, for formats that have no room for them.
void notes_warn(const struct notes *notes);

void notes_deinit(struct notes *notes);

// Why a limit cannot be checked against this selection (nothing matched, records were lost, the
// file is cut), or NULL if it can.
struct error *selection_check_gate(const struct selection *selection);
