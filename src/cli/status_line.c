#include "cli/status_line.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#define REFRESH_NS (500 * NS_PER_MS)
#define SAVE_CURSOR "\0337"
#define RESTORE_CURSOR "\0338"
#define ERASE_ROW "\033[2K"
// Down and up again scrolls if the cursor is on the last row, and keeps its column.
#define FREE_LAST_ROW "\033D\033[A"

static void hide(struct status_line *line)
{
	if (!line->rows)
		return;
	CLEANUP(drop_free)
	char *codes =
		xasprintf(SAVE_CURSOR "\033[r\033[%u;1H" ERASE_ROW RESTORE_CURSOR, line->rows);
	fd_write_all(STDERR_FILENO, codes, strlen(codes));
	line->rows = 0;
}

static bool may_draw(void)
{
	struct termios modes;
	// A terminal that is not our controlling one has no foreground to ask for.
	pid_t foreground = tcgetpgrp(STDERR_FILENO);
	return (foreground < 0 || foreground == getpgrp()) && !tcgetattr(STDERR_FILENO, &modes) &&
	       (modes.c_lflag & ICANON);
}

static void refresh(void *data)
{
	struct status_line *line = data;
	struct winsize size = { 0 };
	ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
	if (!size.ws_row || !size.ws_col)
		size = (struct winsize){ .ws_row = 24, .ws_col = 80 };
	bool shown = may_draw() && size.ws_row > 2;
	if (!shown || line->rows != size.ws_row)
		hide(line);
	if (!shown)
		return;
	CLEANUP(drop_free) char *text = line->describe(line->context);
	CLEANUP(drop_free)
	char *codes =
		xasprintf("%s" SAVE_CURSOR "\033[1;%ur\033[%u;1H\r" ERASE_ROW "%.*s" RESTORE_CURSOR,
			  line->rows ? "" : FREE_LAST_ROW, size.ws_row - 1, size.ws_row,
			  size.ws_col - 1, text);
	fd_write_all(STDERR_FILENO, codes, strlen(codes));
	line->rows = size.ws_row;
}

// The shell must get its whole terminal back on Ctrl-Z.
static void on_suspend(void *data, const struct signalfd_siginfo *info)
{
	(void)info;
	hide(data);
	sigset_t suspend;
	sigemptyset(&suspend);
	sigaddset(&suspend, SIGTSTP);
	raise(SIGTSTP);
	pthread_sigmask(SIG_UNBLOCK, &suspend, NULL);
	pthread_sigmask(SIG_BLOCK, &suspend, NULL);
}

void status_line_start(struct status_line *line, struct loop *loop,
		       char *(*describe)(void *context), void *context)
{
	const char *terminal = getenv("TERM");
	if (!isatty(STDERR_FILENO) || (terminal && !strcmp(terminal, "dumb")))
		return;
	*line = (struct status_line){ .loop = loop, .describe = describe, .context = context };
	error_destroy(loop_on_signal(loop, SIGTSTP, on_suspend, line));
	loop_timer_start(loop, &line->timer, REFRESH_NS, REFRESH_NS, refresh, line);
}

void status_line_stop(struct status_line *line)
{
	if (line->loop)
		loop_timer_stop(line->loop, &line->timer);
	hide(line);
}
