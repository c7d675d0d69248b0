// Notices the programs that a profiled process ran and that never connected, and says why.
//
// A client announces each exec and spawn in its ring. The new program's hello may come before or
// after the engine has read that, so both sides are remembered for a while. Pids are as the
// programs see them. Any thread may report; verdicts are reached on the main thread.
#pragma once

#include "base/map.h"
#include "heap/events.h"
#include "wire/record.h"

struct follower {
	struct events *events;
	struct loop_timer timer;

	pthread_mutex_t lock;
	struct map reported; // Hashes of the paths that the user has been told about.
	bool checking;
	struct map expected;
	struct map arrived[2]; // To the id of the latest program. The second is the older half.
};

struct expectation {
	pid_t pid;
	pid_t engine_pid; // 0 if it is not known.
	uint64_t by_program;
	enum process_obstacle obstacle;
	bool may_examine; // The engine may open a path of this program's choosing.
	const char *path; // Copied. May be empty.
};

void follower_init(struct follower *follower, struct events *events);

// On the main thread, once no other reports: gives the verdicts that can be given.
void follower_finish(struct follower *follower);

void follower_expect(struct follower *follower, const struct expectation *expectation);
// The program connected, but its calls to malloc() do not reach the client.
void follower_note_own_malloc(struct follower *follower, pid_t pid, const char *name);
void follower_cancel(struct follower *follower, pid_t pid);
void follower_note_hello(struct follower *follower, pid_t pid, uint64_t program_id);
