// What the files of libcairn.so may ask of its core.
//
// All of this runs inside the program. Unless it says otherwise, each function is
// async-signal-safe, takes no lock, allocates nothing and leaves errno alone.
#pragma once

#include "base/macros.h"
#include "wire/handshake.h"
#include "wire/ring.h"

// Everything else is hidden. There is no export list to edit.
#define EXPORT __attribute__((visibility("default")))
// For declarations of shared variables, so that they are reached without the GOT.
#define HIDDEN __attribute__((visibility("hidden")))
// For an array of a kilobyte or more that starts as zeros: see cmake/client.ld.
#define LARGE __attribute__((section(".bss.large")))
// All files together have under 128 bytes of this. The core uses 64.
#define CLIENT_TLS __thread __attribute__((tls_model("initial-exec")))

// Where a stack starts: the state of the hook's caller.
struct caller {
	uint64_t pc, sp, fp;
};

// Use it in the exported function itself, or in one that this tail-calls or inlines. It gives that
// function a frame pointer, so keep it off fast paths. Frames inside libcairn.so are left out of
// stacks in any case, so nothing is wrong if the compiler makes no tail call.
#define CALLER()                                                     \
	(&(const struct caller){                                     \
		.pc = (uint64_t)__builtin_return_address(0),         \
		.sp = (uint64_t)__builtin_frame_address(0) + 16,     \
		.fp = *(const uint64_t *)__builtin_frame_address(0), \
	})

// One connection to an engine. A pointer to it stays safe to use after it has ended.
struct session;

// The current session, or NULL. It starts the client if need be, notices that the engine has
// closed the ring, and lets a dormant client wake.
struct session *client_session(void);
// The same with no side effect, for signal handlers.
struct session *client_current_session(void);
const struct wire_config *session_config(const struct session *session);
// A heap's mean bytes between samples; 0 if it is off.
uint64_t session_interval(const struct session *session, unsigned heap);

// Writes a record of `size` bytes, a multiple of 8. The caller sets the header's type, flags and
// heap; a tid of 0 means this thread. Returns false if the session has ended.
bool session_send(struct session *session, const void *record, size_t size);
// Also stores a ticket in `*ticket`, a field of the record, and waits for the answer.
bool session_ask(struct session *session, const void *record, size_t size, uint32_t *ticket,
		 uint64_t *answer_ret);

// Walks the stack and writes a RECORD_ALLOC. The caller leaves `words`, `tid` and the key 0.
void session_send_alloc(struct session *session, const struct record_alloc *record,
			const struct caller *caller);
// The same from a signal handler, for the interrupted stack. Drops the sample if the ring is full.
void session_send_cpu_sample(struct session *session, const struct record_cpu_sample *record,
			     const void *ucontext);

// The allocator that the hooks forward to. At start-up it is found with RTLD_NEXT.
struct allocator {
	void *(*malloc)(size_t);
	void (*free)(void *);
	void *(*calloc)(size_t, size_t);
	void *(*realloc)(void *, size_t);
	int (*posix_memalign)(void **, size_t, size_t);
	void *(*aligned_alloc)(size_t, size_t);
	void *(*memalign)(size_t, size_t);
	void *(*valloc)(size_t);
	void *(*pvalloc)(size_t);
};
extern HIDDEN struct allocator next_allocator;

// The definition of a function that the program would use without cairn. All are looked up at
// start-up, because dlsym() takes the loader's lock and clears dlerror().
#define CLIENT_NEXT(function)                                                                 \
	({                                                                                    \
		static struct next_function entry                                             \
			__attribute__((used, section("cairn_next"))) = { .name = #function }; \
		(__typeof__(function) *)client_next(&entry);                                  \
	})

struct next_function {
	const char *name;
	void *_Atomic address;
};
void *client_next(struct next_function *function);

// Whether the client came by dlopen(), as in an attach, and not with the program. Its constructor
// then connects to nothing, and CLIENT_NEXT() and next_allocator use the program's own search
// order (RTLD_DEFAULT). To get a hook's address for a GOT entry, use dlsym() on the client's
// handle.
bool client_loaded_late(void);

// Start a session, ending any other. The first does the handshake on a connected socket; the second
// takes what a welcome would bring. Neither closes a descriptor. They return 0 or an errno value.
int client_connect_socket(int socket, uint64_t token, enum hello_reason reason);
int client_adopt(const struct wire_config *config, const struct wire_welcome_fds *fds);

// Zeroed private memory that is reported as cairn's own, bypasses mmap hooks and is never unmapped.
void *client_map(size_t size);

// Lets a file take part in the client's life. Any member may be NULL.
struct client_extension {
	void (*init)(void); // Once, before the first session. May call dlsym().
	// A session has begun, in a forked child too (which gets no `stop` for its parent's).
	void (*start)(struct session *session, enum hello_reason reason);
	void (*stop)(void); // On whichever thread notices, which may be inside malloc.
	// The engine has set these enum wire_request bits. Called from a hook on malloc, outside
	// the allocator.
	void (*request)(struct session *session, uint32_t requests);
	void (*before_exec)(void); // Perhaps in a vfork child.
	void (*after_failed_exec)(void);
};

#define CLIENT_EXTENSION(name)                                                \
	static const struct client_extension name;                            \
	static const struct client_extension *const name##_entry              \
		__attribute__((used, section("cairn_extensions"))) = &(name); \
	static const struct client_extension name
