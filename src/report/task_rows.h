// A selection's processes or threads, as rows for people to read.
#pragma once

#include "report/tables.h"

struct task_row {
	char *label;   // "nginx (4242)" or "cc1 (200 processes)"; printable.
	size_t merged; // How many processes or threads it stands for.
	struct table_row sums;
};

struct task_rows {
	struct task_row *items;
	size_t count, capacity;
};

// Largest first. If there are more than `room`, those of one name share a row, unless
// all have it. There are none
// unless they say more than the total would, or for threads than the processes would.
struct task_rows task_rows_of(const struct selection *selection, bool by_process, size_t room);
void task_rows_deinit(struct task_rows *rows);
