// What a borrowed thread is made to do: load the client, and call its entry.
#pragma once

#include "attach/attach.h"
#include "attach/target.h"
#include "attach/tracee.h"
#include "base/buf.h"
#include "wire/attach.h"

struct injection {
	const struct attach_request *request;
	struct target *target;
	struct buf library; // The file's contents.
	struct wire_attach message;
	int pidfd, listener; // The engine gets its socket through one of these; the other is -1.
};

// Does all that can be done before a thread is held.
struct error *injection_init(struct injection *injection, const struct attach_request *request,
			     struct target *target);
void injection_deinit(struct injection *injection);

// The thread is at a safe point. `errnum` is EAGAIN if another try may work.
struct error *injection_run(struct injection *injection, struct tracee *tracee);
