// A stretch of an attach in which the engine need not stop the thread: see wire/attach.h.
#pragma once

struct unwatched {
	int signal; // 0 if the engine goes on watching.
	long pid, tid;
};

struct unwatched unwatched_begin(void);
void unwatched_end(const struct unwatched *stretch);
