// A process is dormant or has one session. The client starts at the first allocation or in its
// constructor, whichever comes first. One thread at a time changes the state; any other that needs
// a session meanwhile goes without.
#include "client/lifecycle.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "arch/syscall.h"
#include "base/clock.h"
#include "client/allocator.h"
#include "client/connect.h"
#include "client/dormant.h"
#include "client/environment.h"
#include "client/malloc_heap.h"
#include "client/own_memory.h"
#include "client/redirect.h"
#include "client/samples.h"
#include "client/sandbox.h"
#include "client/session.h"
#include "client/threads.h"

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names.
extern HIDDEN const struct client_extension *const __start_cairn_extensions[],
	*const __stop_cairn_extensions[];
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

#define CALL_EXTENSIONS(member, ...)                                                \
	for (const struct client_extension *const *each = __start_cairn_extensions; \
	     each < __stop_cairn_extensions; each++)                                \
		if ((*each)->member)                                                \
	(*each)->member(__VA_ARGS__)

static bool constructor_ran, initialised;
static bool wipes_on_fork;
static const char *library_path = "";
static struct wire_contact contact; // Of the session; no addresses if there is none to pass on.
static struct session *mapped;	    // Unlike this_process.session, a forked child still has this.

// Work that records no allocation and that no handler interrupts: one might fork, or jump out of
// it.
struct seclusion {
	int saved_errno;
	bool signals_blocked;
	uint64_t saved_signals;
	struct allocator_guard guard;
};

static struct seclusion seclude(void)
{
	struct seclusion seclusion = { .saved_errno = errno };
	// A program may rely on SIGSYS to emulate calls that its filter traps.
	uint64_t signals = ~(UINT64_C(1) << (SIGSYS - 1));
	seclusion.signals_blocked = sandbox_allows(SYS_rt_sigprocmask) &&
				    RAW_SYSCALL(SYS_rt_sigprocmask, SIG_BLOCK, &signals,
						&seclusion.saved_signals, sizeof(signals)) == 0;
	seclusion.guard = allocator_enter();
	return seclusion;
}

static void end_seclusion(struct seclusion *seclusion)
{
	allocator_leave(&seclusion->guard);
	errno = seclusion->saved_errno;
	if (seclusion->signals_blocked)
		RAW_SYSCALL(SYS_rt_sigprocmask, SIG_SETMASK, &seclusion->saved_signals, NULL,
			    sizeof(uint64_t));
}

struct change {
	bool owned;
	struct seclusion seclusion;
};

static void end_change(struct change *change)
{
	if (!change->owned)
		return;
	this_process.changing = false;
	end_seclusion(&change->seclusion);
}

static struct change begin_change(void)
{
	if (atomic_exchange(&this_process.changing, true))
		return (struct change){ .owned = false };
	return (struct change){ .owned = true, .seclusion = seclude() };
}

static void leave_session(void)
{
	struct session *session = atomic_exchange(&this_process.session, NULL);
	if (!session)
		return;
	CALL_EXTENSIONS(stop);
	session_unmap(session);
	mapped = NULL;
	bitmap_clear();
	contact.addresses[0][0] = '\0';
}

static int enter_session(const struct wire_config *config, const struct wire_welcome_fds *fds,
			 uint64_t token, enum hello_reason reason)
{
	struct session *session = session_map(config, fds);
	if (!session)
		return ENOMEM;
	session->token = token;
	session->posted_token = dormant_find_token(token) ?: &session->token;
	contact = config->contact;
	this_process.session = session;
	mapped = session;
	this_process.threshold = 0; // Every thread's next allocation sees the new session.
	own_memory_announce(session);
	CALL_EXTENSIONS(start, session, reason);
	return 0;
}

static int enter_when_welcomed(int socket, uint64_t token, enum hello_reason reason)
{
	struct wire_config config;
	struct wire_welcome_fds fds;
	int failure = connect_await_welcome(socket, &config, &fds);
	if (failure)
		return failure;
	leave_session();
	failure = enter_session(&config, &fds, token, reason);
	RAW_SYSCALL(SYS_close, fds.ring);
	RAW_SYSCALL(SYS_close, fds.rules);
	RAW_SYSCALL(SYS_close, fds.doorbell);
	return failure;
}

// Returns the socket on which the engine has been greeted, or -errno.
static int begin_call(const struct wire_contact *engine, enum hello_reason reason,
		      uint64_t parent_cookie)
{
	int socket = connect_to_engine(engine);
	if (socket < 0)
		return socket;
	int failure = connect_say_hello(socket, (struct wire_hello){ .token = engine->token,
								     .parent_cookie = parent_cookie,
								     .reason = reason });
	if (failure)
		RAW_SYSCALL(SYS_close, socket);
	return failure ? -failure : socket;
}

static int finish_call(int socket, const struct wire_contact *engine, enum hello_reason reason)
{
	int failure = enter_when_welcomed(socket, engine->token, reason);
	RAW_SYSCALL(SYS_close, socket);
	if (!failure && !contact.addresses[0][0])
		contact = *engine;
	return failure;
}

static int call_engine(const struct wire_contact *engine, enum hello_reason reason,
		       uint64_t parent_cookie)
{
	int socket = begin_call(engine, reason, parent_cookie);
	return socket < 0 ? -socket : finish_call(socket, engine, reason);
}

static bool try_engine(const struct wire_contact *engine, enum hello_reason reason)
{
	return call_engine(engine, reason, 0) == 0;
}

static void initialise(void)
{
	// dlopen() allocates, so if the hooks see every allocation there has been none.
	modules_init(allocator_is_interposed());
	wipes_on_fork = own_memory_wipe_on_fork(&this_process, sizeof(this_process));
	own_memory_add(&this_process, sizeof(this_process));
	struct dl_find_object self;
	if (_dl_find_object(&contact, &self) == 0 && !redirect_is_wanted())
		library_path = self.dlfo_link_map->l_name;
	allocator_find_next_functions();
	CALL_EXTENSIONS(init);
	allocator_guard_if_foreign();
	while (dlerror()) // The program is not to find the failure of a lookup of ours.
		continue;
	initialised = true;
}

// The first use of each of these takes page faults, which cost nothing while the engine is awaited.
static void warm_up(void)
{
	(void)monotonic_ns();
	if (allocator_is_glibcs())
		bitmap_prepare((uint64_t)RAW_SYSCALL(SYS_brk, 0));
}

static void start_up(void)
{
	allocator_resolve();
	struct wire_contact engine;
	const char *text = client_loaded_late() ? NULL : secure_getenv(WIRE_CONTACT_VARIABLE);
	int socket = text && wire_contact_parse(&engine, text)
			     ? begin_call(&engine, HELLO_STARTUP, 0)
			     : -ENOENT;
	// Meanwhile the engine prepares its answer.
	initialise();
	if (socket >= 0)
		warm_up();
	if (client_loaded_late() ||
	    (socket >= 0 && finish_call(socket, &engine, HELLO_STARTUP) == 0))
		return;
	dormant_init();
	dormant_each_wanting(try_engine, HELLO_STARTUP);
}

// A truncated set of descriptors counts as a malformed welcome.
static bool lacks_descriptors(int failure)
{
	return failure == EMFILE || failure == EPROTO;
}

// A new child has one thread, so nothing can see its limit on descriptors lifted for a moment.
static enum process_obstacle connect_child(const struct wire_contact *engine,
					   uint64_t parent_cookie)
{
	if (!sandbox_allows_handshake())
		return OBSTACLE_SECCOMP;
	int failure = call_engine(engine, HELLO_FORK, parent_cookie);
	struct rlimit limit = { 0, 0 };
	if (lacks_descriptors(failure) && sandbox_allows(SYS_prlimit64) &&
	    RAW_SYSCALL(SYS_prlimit64, 0, RLIMIT_NOFILE, NULL, &limit) == 0) {
		struct rlimit lifted = { limit.rlim_max, limit.rlim_max };
		RAW_SYSCALL(SYS_prlimit64, 0, RLIMIT_NOFILE, &lifted, NULL);
		failure = call_engine(engine, HELLO_FORK, parent_cookie);
		RAW_SYSCALL(SYS_prlimit64, 0, RLIMIT_NOFILE, &limit, NULL);
	}
	if (!failure)
		return OBSTACLE_NONE;
	return lacks_descriptors(failure) ? OBSTACLE_NO_DESCRIPTORS : OBSTACLE_UNREACHABLE;
}

// The child still maps its parent's ring, and uses it once more if it cannot get its own.
static void settle_after_fork(void)
{
	struct session *parents = mapped;
	struct wire_contact engine = contact;
	mapped = NULL;
	contact.addresses[0][0] = '\0';
	this_thread.generation = 0;
	dormant_look_again();
	if (!parents)
		return;
	// That ring is closed if the parent has exited already, so only its giving up counts.
	if (parents->ring.control->error == CLIENT_OK &&
	    (parents->ring.config.options & WIRE_FOLLOW_FORKS)) {
		struct record_process lost = { .header.type = RECORD_PROCESS,
					       .event = PROCESS_FORK_LOST,
					       .obstacle = connect_child(
						       &engine, parents->ring.config.cookie) };
		if (lost.obstacle) {
			lost.pid = (int32_t)thread_own_id();
			lost.header.tid = (uint32_t)lost.pid;
			session_send_with_path(parents, &lost, sizeof(lost), "");
		}
	}
	session_unmap(parents);
}

static void settle(void)
{
	if (atomic_exchange(&this_process.settled, true))
		return;
	if (initialised) {
		settle_after_fork();
	} else if (environ || client_loaded_late()) {
		start_up();
	} else {
		// Functions in .preinit_array run before libc has set this.
		environ = environment_at_exec();
		start_up();
		environ = NULL;
	}
}

static void serve_requests(struct session *session, uint32_t wanted)
{
	uint32_t requests = atomic_fetch_and(&session->ring.control->requests, ~wanted) & wanted;
	if (!requests)
		return;
	struct seclusion seclusion = seclude();
	if (requests & WIRE_REQUEST_FORGET_STACKS)
		samples_forget_stacks(session);
	CALL_EXTENSIONS(request, session, requests);
	end_seclusion(&seclusion);
}

static void catch_up(void)
{
	CLEANUP(end_change) struct change change = begin_change();
	if (!change.owned)
		return;
	settle();
	if (this_process.session && !ring_is_open(&this_process.session->ring)) {
		leave_session();
		dormant_look_again();
	}
	if (!this_process.session && sandbox_allows_handshake())
		dormant_each_wanting(try_engine, HELLO_WOKEN);
}

struct session *client_update_session(uint32_t requests)
{
	// The loader is still at work, and has called an indirect function's resolver.
	if (UNLIKELY(!initialised) && !environ && !constructor_ran &&
	    _r_debug.r_state != RT_CONSISTENT)
		return NULL;
	struct session *session = this_process.session;
	if (session && session_is_orphaned(session))
		ring_fail(&session->ring, CLIENT_ENGINE_SILENT);
	if (!this_process.settled || (session && !ring_is_open(&session->ring)) ||
	    (!session && dormant_has_news() && sandbox_allows_handshake()))
		catch_up();
	session = client_current_session();
	if (session && !this_thread.busy)
		serve_requests(session, requests);
	return session;
}

struct session *client_session(void)
{
	return client_session_inline(REQUESTS_ANYWHERE);
}

struct session *client_current_session(void)
{
	struct session *session = this_process.session;
	return session && ring_is_open(&session->ring) ? session : NULL;
}

int client_connect_socket(int socket, uint64_t token, enum hello_reason reason)
{
	CLEANUP(end_change) struct change change = begin_change();
	if (!change.owned)
		return EBUSY;
	settle();
	return connect_say_hello(socket, (struct wire_hello){ .token = token, .reason = reason })
		       ?: enter_when_welcomed(socket, token, reason);
}

int client_adopt(const struct wire_config *config, const struct wire_welcome_fds *fds)
{
	CLEANUP(end_change) struct change change = begin_change();
	if (!change.owned)
		return EBUSY;
	settle();
	leave_session();
	return enter_session(config, fds, 0, HELLO_ATTACHED);
}

const struct wire_contact *lifecycle_contact(void)
{
	return client_current_session() && contact.addresses[0][0] ? &contact : NULL;
}

void lifecycle_set_library_path(const char *path)
{
	library_path = path;
}

const char *lifecycle_library_path(void)
{
	return library_path;
}

void lifecycle_before_exec(void)
{
	CALL_EXTENSIONS(before_exec);
}

void lifecycle_after_failed_exec(void)
{
	CALL_EXTENSIONS(after_failed_exec);
}

// A child connects before it can drop privileges or enter a sandbox.
static void in_forked_child(void)
{
	fault_in_for_writing(&this_process.threshold);
	// An emulator may accept MADV_WIPEONFORK and ignore it.
	if (!wipes_on_fork ||
	    (this_process.session && mapped && mapped->pid != (int32_t)thread_own_id())) {
		if (own_memory_zero(&this_process, sizeof(this_process)))
			own_memory_wipe_on_fork(&this_process, sizeof(this_process));
	}
	client_update_session(0);
}

// fork() without the handlers. It may be called from a signal handler that interrupted a hook, and
// the child must then not finish that hook's record in its parent's ring.
EXPORT pid_t _Fork(void) // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
{
	pid_t pid = CLIENT_NEXT(_Fork)();
	if (pid == 0)
		in_forked_child();
	return pid;
}

__attribute__((constructor)) static void start_client(void)
{
	constructor_ran = true;
	fault_in_for_writing(&this_process.threshold);
	client_update_session(0);
	if (!client_loaded_late() && lifecycle_contact())
		environment_hide_additions();
	// Not at the first allocation, which may be made under the lock that this takes.
	struct allocator_guard guard = allocator_enter();
	pthread_atfork(NULL, NULL, in_forked_child);
	allocator_leave(&guard);
}
