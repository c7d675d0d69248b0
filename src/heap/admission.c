#include "heap/admission.h"

#include "base/clock.h"
#include "base/file.h"
#include "heap/dump_writer.h"
#include "heap/pressure.h"
#include "heap/profile.h"
#include "heap/run_directory.h"
#include "heap/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

// A hello being decided, under the service's lock.
struct application {
	struct heap_service *service;
	int socket;
	const struct peer *peer;
	const struct wire_hello *hello;
	struct wire_hello_fds fds;
	struct candidate candidate;
};

// Returns 0 or an errno value.
static int describe(struct candidate *candidate, const struct peer *peer, enum hello_reason reason)
{
	*candidate = (struct candidate){ .pid = peer->pid,
					 .reason = reason,
					 .listener = peer->listener };
	int failure = proc_read_stat(peer->pid, &candidate->stat);
	// A socket can outlive the process that connected it, whose pid may by now be anyone's.
	uint64_t start_ns =
		candidate->stat.start_ticks * (NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK));
	bool is_successor =
		!user_is_trusted(peer->uid) && peer->accepted_ns && start_ns > peer->accepted_ns;
	return failure ?: is_successor ? ESRCH : 0;
}

// Writes a dump with no samples, whose flags say why the process has no profile. HEAP_END_NONE
// stands for rejected_concurrent.
static void record_refusal(struct heap_session *session, const struct candidate *candidate,
			   enum heap_end end, struct error *problem)
{
	process_set_add(&session->targets.settled, candidate->pid, candidate->stat.start_ticks);
	struct program_identity program = { .id = ++session->last_program_id,
					    .pid = candidate->pid,
					    .parent_pid = candidate->stat.ppid };
	snprintf(program.name, sizeof(program.name), "%s", candidate->stat.comm);
	// It has been explained, and is not to be reported again as a program that never came.
	follower_note_hello(&session->follower, program.pid, program.id);
	atomic_fetch_add(&session->totals.lost_records, end != HEAP_END_NONE);
	struct dump *dump = dump_create(&program, session_main_heap(session));
	dump->program.start_time = dump->time;
	dump->end = end;
	dump->rejected = end == HEAP_END_NONE;
	dump->lost_records = !dump->rejected;
	dump_writer_add(session->writer, dump);
	if (!problem)
		return;
	if (problem->errnum == EMFILE)
		error_hint(problem, "raise cairn's limit on open files (ulimit -n)");
	error_wrap(problem, "cannot profile the heap of %s (pid %d)", program.name, program.pid);
	events_emit(&session->events,
		    (struct heap_event){ .kind = end ? HEAP_EVENT_WARNING : HEAP_EVENT_REJECTED,
					 .pid = program.pid,
					 .name = program.name,
					 .problem = problem });
}

static void reject(struct heap_session *session, const struct candidate *candidate,
		   const char *first_recording)
{
	record_refusal(session, candidate, HEAP_END_NONE,
		       error_hint(error_create("%s is recording it already (rejected_concurrent)",
					       first_recording),
				  "a heap has one recording at a time; stop that one first"));
}

static const char *label_of(const struct heap_session *session)
{
	return session->config->label ?: "another recording";
}

static bool wants(const struct heap_session *session, struct application *application)
{
	uint64_t adopted_by = application->peer->adopted_by;
	if (adopted_by == session->cookie)
		return true;
	application->candidate.is_forked_from_target =
		application->hello->reason == HELLO_FORK &&
		application->hello->parent_cookie == session->cookie;
	return targets_want(&session->targets, &application->candidate);
}

static struct error *pick_worker(struct heap_service *service, struct worker **ret)
{
	struct worker *best = NULL;
	VEC_EACH(worker, &service->workers)
		if (!best || worker_load(*worker) < worker_load(best))
			best = *worker;
	if (!best || (worker_load(best) && service->workers.count < service->max_workers)) {
		struct worker *fresh = NULL;
		struct error *err = worker_start(&fresh);
		if (err && !best)
			return err;
		error_destroy(err);
		if (fresh)
			VEC_PUSH(&service->workers, best = fresh);
	}
	*ret = best;
	return NULL;
}

static struct wire_config wire_config_for(const struct heap_profile *profile)
{
	const struct heap_session *session = profile->session;
	struct wire_config config = {
		.cookie = session->cookie,
		.ring_bytes = profile->ring.size,
		.cpu_period_ns = session->config->cpu_timer_period_ns,
		.cpu_clock = CLOCK_MONOTONIC_RAW,
		.patience_ms = WIRE_DEFAULT_PATIENCE_MS,
		.options = (targets_want_forks(&session->targets) ? WIRE_FOLLOW_FORKS : 0) |
			   (session->config->stream_allocations ? WIRE_TIMESTAMPS : 0) |
			   (session->config->disable_vfork_detection ? WIRE_IGNORE_VFORK : 0) |
			   (session->service->check_walks ? WIRE_CHECK_WALKS : 0),
	};
	pressure_configure(profile, &config);
	return config;
}

// A hello from a process that has a profile means that the old program has gone.
static enum heap_end end_of(const struct heap_profile *previous, enum hello_reason reason)
{
	if (!previous)
		return HEAP_END_NONE;
	if (heap_profile_has_exited(previous))
		return HEAP_END_EXIT;
	return reason == HELLO_STARTUP ? HEAP_END_EXEC : HEAP_END_STOPPED;
}

static void enrol(struct heap_session *session, struct heap_profile *profile,
		  const struct application *application)
{
	map_insert(&session->service->profiles, (uint64_t)profile->program.pid)->pointer = profile;
	profile->user->processes++;
	session->profile_count++;
	session->profiles_seen++;
	if (!profile->in_started_tree)
		process_set_add(&session->targets.admitted, profile->program.pid,
				profile->start_ticks);
	if (application->hello->reason == HELLO_STARTUP)
		follower_note_hello(&session->follower, profile->own_pid, profile->program.id);
}

// A process that has no /proc, or has changed its user, cannot open these. The engine may do it for
// one that has no less right to them than the engine has, or that it holds with ptrace.
static void open_missing_files(struct application *application, const struct user *user)
{
	struct wire_hello_fds *fds = &application->fds;
	bool attached =
		application->peer->adopted_by && application->hello->reason == HELLO_ATTACHED;
	if (fds->mem >= 0 || !(user->trusted || attached))
		return;
	fds->maps = proc_open(application->peer->pid, "maps", O_RDONLY);
	fds->mem = proc_open(application->peer->pid, "mem", O_RDONLY);
}

static struct error *start_profile(struct heap_session *session, struct application *application,
				   struct user *user)
{
	struct heap_service *service = session->service;
	// The same worker, so that the old program's last dump comes before the new one's first.
	struct heap_profile *previous =
		map_get_pointer(&service->profiles, (uint64_t)application->peer->pid);
	struct profile_origin origin = { .session = session,
					 .user = user,
					 .worker = previous ? previous->worker : NULL,
					 .program_id = ++session->last_program_id,
					 .gid = application->peer->gid,
					 .candidate = &application->candidate,
					 .hello = application->hello };
	open_missing_files(application, user);
	struct error *err = user->rules ? NULL : rulebook_create(&user->rules);
	if (!err && !origin.worker)
		err = pick_worker(service, &origin.worker);
	struct heap_profile *profile = NULL;
	CLEANUP(drop_fd) int ring_fd = -1;
	err = err ?: heap_profile_create(&origin, &application->fds, &ring_fd, &profile);
	if (err)
		return err;
	enrol(session, profile, application);
	struct wire_config config = wire_config_for(profile);
	// An attached client was handed its socket, and knows no address to give its children.
	if (application->hello->reason == HELLO_ATTACHED && (config.options & WIRE_FOLLOW_FORKS))
		config.contact = *(service_public_contact_locked(service) ?: &config.contact);
	struct wire_welcome_fds fds = { ring_fd, rulebook_fd(user->rules),
					worker_doorbell_fd(origin.worker) };
	// Before the welcome: from then on the program may exit, and that must not look to the
	// worker like the exit of the one before it.
	worker_adopt(origin.worker, profile, end_of(previous, application->candidate.reason));
	if (wire_send_welcome(application->socket, &config, &fds))
		heap_profile_abandon(profile);
	// A program that has started another is likely to start more.
	if (session->profiles_seen > 1)
		spare_ring_prepare(&session->spare_ring, session_ring_bytes(session));
	return NULL;
}

static bool admit(struct heap_session *session, struct application *application)
{
	struct users *users = &application->service->users;
	const struct candidate *candidate = &application->candidate;
	struct user *user = users_get(users, application->peer->uid);
	struct error *err = NULL;
	if (!user->trusted && !targets_in_started_tree(&session->targets, candidate))
		err = users_check_room(users, user, session_ring_bytes(session));
	if (err) {
		if (user->told_of_limit)
			error_destroy(take_ptr(&err));
		user->told_of_limit = true;
		record_refusal(session, candidate, HEAP_END_GUARDRAIL, err);
		return false;
	}
	err = start_profile(session, application, user);
	if (!err)
		return true;
	if (err->errnum == ESRCH)
		error_destroy(err);
	else
		record_refusal(session, candidate, HEAP_END_GUARDRAIL, err);
	return false;
}

static struct heap_session *holder_of(const struct heap_service *service, pid_t pid)
{
	const struct heap_profile *profile = map_get_pointer(&service->profiles, (uint64_t)pid);
	return profile && heap_profile_is_recording(profile) ? profile->session : NULL;
}

// Such a client goes dormant and may be back before its worker has seen why it left.
static void settle_if_client_gave_up(struct heap_service *service, pid_t pid)
{
	struct heap_profile *profile = map_get_pointer(&service->profiles, (uint64_t)pid);
	if (profile && atomic_load(&profile->ring.control->error) != CLIENT_OK)
		process_set_add(&profile->session->targets.settled, pid, profile->start_ticks);
}

// The oldest session that wants the program gets it, and the others are told.
static bool decide(struct application *application)
{
	struct heap_service *service = application->service;
	enum hello_reason reason = application->candidate.reason;
	// An attach would displace another engine that has got in since this one last looked.
	CLEANUP(drop_free)
	char *other = reason == HELLO_ATTACHED
			      ? client_describe_other_engine(application->peer->pid)
			      : NULL;
	LOCK_SCOPE(&service->lock);
	bool same_program = reason == HELLO_WOKEN || reason == HELLO_ATTACHED;
	const struct heap_session *holder =
		same_program ? holder_of(service, application->peer->pid) : NULL;
	settle_if_client_gave_up(service, application->peer->pid);
	bool admitted = false;
	VEC_EACH(session, &service->sessions) {
		if (*session == holder || !wants(*session, application))
			continue;
		if (holder || other) {
			reject(*session, &application->candidate,
			       holder ? label_of(holder) : other);
		} else if (admit(*session, application)) {
			holder = *session;
			admitted = true;
		}
	}
	return admitted;
}

int admission_decide(struct heap_service *service, int socket, const struct peer *peer,
		     const struct wire_hello *hello, struct wire_hello_fds fds)
{
	struct application application = {
		.service = service, .socket = socket, .peer = peer, .hello = hello, .fds = fds
	};
	bool has_token = !peer->listener || hello->token == peer->listener->sockets.contact.token;
	int failure = has_token ? describe(&application.candidate, peer, hello->reason) : EPERM;
	if (failure ? failure != EMFILE : !decide(&application))
		wire_send_welcome(socket, NULL, NULL);
	drop_fd(&application.fds.maps);
	drop_fd(&application.fds.mem);
	return failure == EMFILE ? EMFILE : 0;
}

static struct error *explain_failure(int errnum)
{
	if (errnum == EPROTONOSUPPORT)
		return error_hint(error_create("its libcairn.so is of another version"),
				  "restart it with the library that came with this cairn");
	if (errnum == ETIMEDOUT)
		return error_create("it stalled in the handshake (buffer_corrupted)");
	if (errnum == EPROTO)
		return error_create("its handshake was malformed (buffer_corrupted)");
	return error_from_errno(errnum, "its handshake failed");
}

void admission_note_failure(struct heap_service *service, const struct peer *peer, int errnum)
{
	struct candidate candidate;
	if (describe(&candidate, peer, HELLO_STARTUP))
		return;
	// Without the token, only a trusted user is taken to be of a started tree.
	if (!user_is_trusted(peer->uid))
		candidate.listener = NULL;
	struct candidate running = candidate;
	running.reason = HELLO_WOKEN;
	LOCK_SCOPE(&service->lock);
	if (holder_of(service, peer->pid))
		return;
	VEC_EACH(session, &service->sessions) {
		const struct targets *targets = &(*session)->targets;
		if (!process_set_has(&targets->settled, peer->pid, candidate.stat.start_ticks) &&
		    (targets_want(targets, &candidate) || targets_want(targets, &running)))
			record_refusal(*session, &candidate,
				       errnum == EMFILE ? HEAP_END_GUARDRAIL : HEAP_END_CORRUPTED,
				       explain_failure(errnum));
	}
}

static bool wants_running(struct heap_session *session, const struct candidate *candidate)
{
	LOCK_SCOPE(&session->service->lock);
	return targets_want(&session->targets, candidate);
}

void admission_reject_if_taken(struct heap_session *session, pid_t pid)
{
	struct heap_service *service = session->service;
	struct candidate candidate;
	if (describe(&candidate, &(struct peer){ .pid = pid }, HELLO_WOKEN) ||
	    candidate.stat.is_kernel_thread || !wants_running(session, &candidate))
		return;
	CLEANUP(drop_free) char *other = client_describe_other_engine(pid);
	LOCK_SCOPE(&service->lock);
	const struct heap_session *holder = holder_of(service, pid);
	if (holder != session && (holder || other))
		reject(session, &candidate, holder ? label_of(holder) : other);
}
