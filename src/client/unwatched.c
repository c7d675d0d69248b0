#include "client/unwatched.h"

#include "arch/syscall.h"
#include "wire/attach.h"

static void tell_engine(const struct unwatched *stretch, enum wire_watch word)
{
	RAW_SYSCALL(SYS_tgkill, stretch->pid, stretch->tid, stretch->signal, word);
}

struct unwatched unwatched_begin(void)
{
	struct unwatched stretch = { 0 };
	stretch.pid = RAW_SYSCALL(SYS_getpid, WATCH_ASK, &stretch.signal);
	if (stretch.signal) {
		stretch.tid = RAW_SYSCALL(SYS_gettid);
		tell_engine(&stretch, WATCH_PAUSE);
	}
	return stretch;
}

void unwatched_end(const struct unwatched *stretch)
{
	if (stretch->signal)
		tell_engine(stretch, WATCH_RESUME);
}
