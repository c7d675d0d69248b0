#include "base/clock.h"
#include "heap/gate.h"
#include "heap/listener.h"
#include "heap/profile.h"
#include "heap/run_directory.h"
#include "heap/worker.h"

#include <sys/auxv.h>
#include <sys/random.h>
#include <unistd.h>

enum {
	MAX_WORKERS = 16
};

uint64_t random_secret(void)
{
	uint64_t secret;
	// Early in boot, or under seccomp, the bytes that the kernel gave to exec have to do.
	if (getrandom(&secret, sizeof(secret), GRND_NONBLOCK) != sizeof(secret))
		secret = hash_combine(hash_bytes((void *)getauxval(AT_RANDOM), 16), monotonic_ns());
	return secret ?: 1;
}

struct heap_service *heap_service_create(struct loop *loop,
					 const struct heap_service_options *options)
{
	struct heap_service_options chosen =
		options ? *options : (struct heap_service_options){ 0 };
	const char *check_walks = getenv("CAIRN_CHECK_WALKS");
	struct heap_service *service = NEW(struct heap_service);
	*service = (struct heap_service){
		.loop = loop,
		.max_workers = chosen.workers ?: MIN(usable_cpu_count(), MAX_WORKERS),
		.check_walks = check_walks && !strcmp(check_walks, "1"),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.profile_ended = PTHREAD_COND_INITIALIZER,
	};
	users_init(&service->users, chosen.user_limits);
	return service;
}

void heap_service_destroy(struct heap_service *service)
{
	if (!service)
		return;
	gate_stop(service->gate);
	run_directory_close(service->run_directory);
	if (service->unlisted_sockets)
		sockets_deinit(service->unlisted_sockets);
	free(service->unlisted_sockets);
	VEC_EACH(listener, &service->listeners) {
		heap_listener_remove_files(*listener);
		heap_listener_destroy(*listener);
	}
	VEC_FREE(&service->listeners);
	VEC_FREE(&service->sessions);
	map_deinit(&service->profiles);
	users_deinit(&service->users);
	free(service);
}

struct error *service_get_gate(struct heap_service *service, struct gate **ret)
{
	LOCK_SCOPE(&service->lock);
	struct error *err = service->gate ? NULL : gate_start(service, &service->gate);
	*ret = service->gate;
	return err;
}

void heap_service_add_listener(struct heap_service *service, struct heap_listener *listener)
{
	VEC_PUSH(&service->listeners, listener);
	struct gate *gate;
	struct error *err = service_get_gate(service, &gate);
	if (!err) {
		gate_listen(gate, &listener->sockets, listener);
		return;
	}
	// Programs must not be left waiting for a welcome.
	for (size_t i = 0; i < listener->sockets.count; i++)
		close(listener->sockets.fds[i]);
	listener->sockets.count = 0;
	error_warn(error_wrap(err, "cannot profile heaps"));
}

struct error *heap_service_open_run_directory(struct heap_service *service, int socket)
{
	if (service->run_directory)
		return NULL;
	struct gate *gate;
	struct error *err = service_get_gate(service, &gate);
	struct run_directory *directory = NULL;
	err = err ?: run_directory_open(socket, &directory);
	if (err)
		return err;
	pthread_mutex_lock(&service->lock);
	service->run_directory = directory;
	pthread_mutex_unlock(&service->lock);
	gate_listen(gate, &service->run_directory->sockets, NULL);
	return service_publish_targets(service);
}

const struct wire_contact *service_public_contact_locked(struct heap_service *service)
{
	if (service->run_directory)
		return &service->run_directory->sockets.contact;
	if (!service->unlisted_sockets) {
		CLEANUP(drop_free) struct sockets *sockets = NEW(struct sockets);
		struct error *err = sockets_init(sockets);
		if (err) {
			error_warn(
				error_wrap(err, "cannot follow the children of a running process"));
			return NULL;
		}
		service->unlisted_sockets = take_ptr(&sockets);
		gate_listen(service->gate, service->unlisted_sockets, NULL);
	}
	return &service->unlisted_sockets->contact;
}

struct error *service_publish_targets(struct heap_service *service)
{
	if (!service->run_directory)
		return NULL;
	struct wanted_slot slot = { 0 };
	pthread_mutex_lock(&service->lock);
	VEC_EACH(session, &service->sessions)
		targets_fill_slot(&(*session)->targets, &slot);
	pthread_mutex_unlock(&service->lock);
	return run_directory_publish(service->run_directory, &slot);
}

static bool is_recorded_here(struct heap_service *service, pid_t pid)
{
	LOCK_SCOPE(&service->lock);
	const struct heap_profile *profile = map_get_pointer(&service->profiles, (uint64_t)pid);
	return profile && heap_profile_is_recording(profile);
}

enum heap_client_state heap_service_probe(const struct heap_service *service, pid_t pid)
{
	struct client_traces traces = client_traces_of(service->run_directory, pid);
	if (traces.other_engine || is_recorded_here((struct heap_service *)service, pid))
		return HEAP_CLIENT_BUSY;
	if (!traces.loaded)
		return HEAP_CLIENT_ABSENT;
	return traces.watches_page ? HEAP_CLIENT_DORMANT : HEAP_CLIENT_UNREACHABLE;
}

void service_add_session(struct heap_service *service, struct heap_session *session)
{
	LOCK_SCOPE(&service->lock);
	VEC_PUSH(&service->sessions, session);
	service->session_count++;
}

void service_close_session(struct heap_service *service, struct heap_session *session,
			   enum heap_end end)
{
	pthread_mutex_lock(&service->lock);
	size_t kept = 0;
	VEC_EACH(other, &service->sessions)
		if (*other != session)
			service->sessions.items[kept++] = *other;
	service->sessions.count = kept;
	VEC_EACH(worker, &service->workers)
		worker_end_session(*worker, session, end);
	pthread_mutex_unlock(&service->lock);
	// A stale slot only makes clients ask and be turned away.
	error_destroy(service_publish_targets(service));
}

void service_remove_session(struct heap_service *service, struct heap_session *session)
{
	pthread_mutex_lock(&service->lock);
	while (session->profile_count)
		pthread_cond_wait(&service->profile_ended, &service->lock);
	__typeof__(service->workers) idle_workers = { 0 };
	if (--service->session_count == 0) {
		idle_workers = service->workers;
		service->workers = (__typeof__(idle_workers)){ 0 };
		users_drop_idle(&service->users);
	}
	pthread_mutex_unlock(&service->lock);
	VEC_EACH(worker, &idle_workers)
		worker_stop(*worker);
	VEC_FREE(&idle_workers);
}
