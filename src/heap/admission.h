// Decides which session, if any, gets the program that has said hello, and starts its profile.
#pragma once

#include "heap/state.h"

// Who is at the other end of a socket, by the kernel's word or by that of whoever adopted it.
struct peer {
	pid_t pid;
	uid_t uid;
	gid_t gid;
	uint64_t accepted_ns;		      // CLOCK_BOOTTIME; 0 if it was adopted.
	const struct heap_listener *listener; // NULL unless it came by a private one.
	uint64_t adopted_by;		      // The cookie of the session that did, or 0.
};

// Answers on the socket. Takes over the descriptors. Returns 0, or EMFILE without an answer if
// the process could not even be looked at.
int admission_decide(struct heap_service *service, int socket, const struct peer *peer,
		     const struct wire_hello *hello, struct wire_hello_fds fds);

// The handshake was garbage, never came or could not be served. A session that wants the process
// records that.
void admission_note_failure(struct heap_service *service, const struct peer *peer, int errnum);

// Reports the process as rejected_concurrent if the session wants it and another recording, in this
// engine or another, has it. For the main thread.
void admission_reject_if_taken(struct heap_session *session, pid_t pid);
