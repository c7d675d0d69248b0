// A line of live figures on the terminal's last row.
//
// The program shares the terminal, so the row is taken out of the scrolling region and the cursor
// is left where it was. The line is hidden while cairn is in the background and while the program
// has the terminal in raw mode.
#pragma once

#include "base/loop.h"

struct status_line {
	struct loop *loop;
	struct loop_timer timer;
	char *(*describe)(void *context); // The line frees the text, which is ASCII.
	void *context;
	unsigned short rows; // Of the terminal when the row was taken; 0 while the line is hidden.
};

// Does nothing unless standard error is a terminal.
void status_line_start(struct status_line *line, struct loop *loop,
		       char *(*describe)(void *context), void *context);
void status_line_stop(struct status_line *line);
