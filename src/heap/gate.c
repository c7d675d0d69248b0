#include "heap/gate.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "heap/profile.h"
#include "heap/spare_descriptors.h"
#include "heap/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/vfs.h>
#include <unistd.h>

// How long a connection may take to say hello.
#define STRANGER_PATIENCE_NS (5 * NS_PER_S)
#define TRUSTED_PATIENCE_NS (60 * NS_PER_S)
#define HEARTBEAT_PERIOD_NS (500 * NS_PER_MS)
#define DOOR_PAUSE_NS (20 * NS_PER_MS)

enum {
	MAX_STRANGERS_WAITING = 256 // Of all users together: one may have many ids.
};

struct door {
	struct gate *gate;
	const struct heap_listener *listener;
	int fd;
	struct loop_watch *watch;
	struct loop_timer pause;
};

struct handshake {
	struct gate *gate;
	int socket;
	struct peer peer;
	struct user *user; // Set while it waits for the hello.
	struct loop_watch *watch;
	struct loop_timer deadline;
};

struct gate {
	struct heap_service *service;
	struct loop *loop;
	pthread_t thread;
	VEC(struct door *) doors;
	struct map waiting; // Handshakes by socket.
	struct loop_timer heartbeat;
};

static void beat(void *data)
{
	struct gate *gate = data;
	LOCK_SCOPE(&gate->service->lock);
	MAP_EACH(entry, &gate->service->profiles) {
		struct heap_profile *profile = entry->pointer;
		if (!worker_is_stuck(profile->worker))
			ring_beat(&profile->ring);
	}
	if (!gate->service->profiles.count)
		loop_timer_stop(gate->loop, &gate->heartbeat);
}

static void end_handshake(struct handshake *handshake)
{
	struct gate *gate = handshake->gate;
	loop_unwatch(gate->loop, handshake->watch);
	loop_timer_stop(gate->loop, &handshake->deadline);
	if (handshake->user) {
		map_remove(&gate->waiting, (uint64_t)handshake->socket);
		LOCK_SCOPE(&gate->service->lock);
		handshake->user->handshakes--;
	}
	close(handshake->socket);
	free(handshake);
}

static bool has_name_ending(int fd, const char *ending)
{
	char link[32], path[256] = { 0 };
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	return readlink(link, path, sizeof(path) - 1) > 0 && text_ends_with(path, ending);
}

static bool is_in_proc(int fd)
{
	struct statfs system;
	return !fstatfs(fd, &system) && system.f_type == PROC_SUPER_MAGIC;
}

// Some files in /proc check rights when they are read, so a stranger's have to be the very ones.
// The names come first: asking for them cannot block, whatever file system they are on.
static bool are_maps_and_mem(struct wire_hello_fds fds, uid_t sender)
{
	if (!user_is_trusted(sender) &&
	    !(has_name_ending(fds.maps, "/maps") && has_name_ending(fds.mem, "/mem")))
		return false;
	return is_in_proc(fds.maps) && is_in_proc(fds.mem);
}

static int receive_hello(const struct handshake *handshake, struct wire_hello *hello,
			 struct wire_hello_fds *fds)
{
	int failure = wire_receive_hello(handshake->socket, hello, fds);
	if (failure || fds->maps < 0 || are_maps_and_mem(*fds, handshake->peer.uid))
		return failure;
	close(fds->maps);
	close(fds->mem);
	return EPROTO;
}

static void note_lack_of_descriptors(void *data)
{
	const struct handshake *handshake = data;
	admission_note_failure(handshake->gate->service, &handshake->peer, EMFILE);
}

// Returns false if the hello has yet to come.
static bool serve(struct handshake *handshake)
{
	struct gate *gate = handshake->gate;
	struct wire_hello hello;
	struct wire_hello_fds fds;
	int failure = receive_hello(handshake, &hello, &fds);
	if (failure == EAGAIN)
		return false;
	if (!failure)
		failure = admission_decide(gate->service, handshake->socket, &handshake->peer,
					   &hello, fds);
	if (failure == EMFILE)
		call_with_spare_descriptors(note_lack_of_descriptors, handshake);
	else if (failure && failure != ECONNRESET)
		admission_note_failure(gate->service, &handshake->peer, failure);
	if (!failure && !gate->heartbeat.position)
		loop_timer_start(gate->loop, &gate->heartbeat, HEARTBEAT_PERIOD_NS,
				 HEARTBEAT_PERIOD_NS, beat, gate);
	end_handshake(handshake);
	return true;
}

static void on_readable(void *handshake, uint32_t events)
{
	(void)events;
	serve(handshake);
}

static void on_deadline(void *data)
{
	struct handshake *handshake = data;
	if (serve(handshake))
		return;
	admission_note_failure(handshake->gate->service, &handshake->peer, ETIMEDOUT);
	end_handshake(handshake);
}

// Returns how long the peer may take, or 0 if its user has too many connections waiting.
static uint64_t reserve_wait(struct handshake *handshake)
{
	struct gate *gate = handshake->gate;
	struct users *users = &gate->service->users;
	LOCK_SCOPE(&gate->service->lock);
	struct user *user = users_get(users, handshake->peer.uid);
	bool trusted = user->trusted || handshake->peer.adopted_by;
	if (!trusted && (user->handshakes >= users->limits.handshakes ||
			 gate->waiting.count >= MAX_STRANGERS_WAITING))
		return 0;
	user->handshakes++;
	handshake->user = user;
	return trusted ? TRUSTED_PATIENCE_NS : STRANGER_PATIENCE_NS;
}

static void begin_handshake(void *data)
{
	struct handshake *handshake = data;
	struct gate *gate = handshake->gate;
	if (serve(handshake))
		return;
	uint64_t patience_ns = reserve_wait(handshake);
	if (patience_ns)
		handshake->watch =
			loop_watch(gate->loop, handshake->socket, EPOLLIN, on_readable, handshake);
	if (!handshake->watch) {
		end_handshake(handshake);
		return;
	}
	map_insert(&gate->waiting, (uint64_t)handshake->socket)->pointer = handshake;
	loop_timer_start(gate->loop, &handshake->deadline, patience_ns, 0, on_deadline, handshake);
}

static struct handshake *create_handshake(struct gate *gate, int socket, struct peer peer)
{
	struct handshake *handshake = NEW(struct handshake);
	*handshake = (struct handshake){ .gate = gate, .socket = socket, .peer = peer };
	return handshake;
}

// Returns the connection, or -1 with errno set.
static int accept_peer(const struct door *door, struct peer *peer_ret)
{
	CLEANUP(drop_fd) int socket = accept4(door->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	struct ucred credentials;
	socklen_t size = sizeof(credentials);
	if (socket < 0 || getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size))
		return -1;
	*peer_ret = (struct peer){ .pid = credentials.pid,
				   .uid = credentials.uid,
				   .gid = credentials.gid,
				   .accepted_ns = boottime_ns(),
				   .listener = door->listener };
	errno = ESRCH;
	// A pid of 0 is a process outside the engine's pid namespace.
	return credentials.pid > 0 ? take_fd(&socket) : -1;
}

static void turn_away(void *data)
{
	const struct door *door = data;
	struct peer peer;
	CLEANUP(drop_fd) int socket = accept_peer(door, &peer);
	if (socket >= 0)
		admission_note_failure(door->gate->service, &peer, EMFILE);
}

static void resume_door(void *data)
{
	struct door *door = data;
	loop_watch_change(door->gate->loop, door->watch, EPOLLIN);
}

// A connection that cannot be accepted stays readable, and the gate would spin on it.
static void pause_door(struct door *door)
{
	loop_watch_change(door->gate->loop, door->watch, 0);
	loop_timer_start(door->gate->loop, &door->pause, DOOR_PAUSE_NS, 0, resume_door, door);
}

static void on_connection(void *data, uint32_t events)
{
	(void)events;
	struct door *door = data;
	struct peer peer;
	int socket = accept_peer(door, &peer), failure = errno;
	if (socket >= 0)
		begin_handshake(create_handshake(door->gate, socket, peer));
	else if (failure == EMFILE ? !call_with_spare_descriptors(turn_away, door)
				   : failure == ENFILE || failure == ENOMEM || failure == ENOBUFS)
		pause_door(door);
}

static void open_door(void *data)
{
	struct door *door = data;
	struct gate *gate = door->gate;
	VEC_PUSH(&gate->doors, door);
	door->watch = loop_watch(gate->loop, door->fd, EPOLLIN, on_connection, door);
	if (!door->watch)
		error_warn(error_from_errno(errno, "cannot listen for heap clients"));
}

void gate_listen(struct gate *gate, const struct sockets *sockets,
		 const struct heap_listener *listener)
{
	for (size_t i = 0; i < sockets->count; i++) {
		struct door *door = NEW(struct door);
		*door = (struct door){ .gate = gate, .listener = listener, .fd = sockets->fds[i] };
		loop_post(gate->loop, open_door, door);
	}
}

void gate_adopt(struct gate *gate, int socket, struct peer peer)
{
	fcntl(socket, F_SETFL, O_NONBLOCK);
	loop_post(gate->loop, begin_handshake, create_handshake(gate, socket, peer));
}

static void *run_gate(void *data)
{
	struct gate *gate = data;
	loop_run(gate->loop);
	while (gate->waiting.count)
		end_handshake(map_next(&gate->waiting, NULL)->pointer);
	VEC_EACH(door, &gate->doors) {
		loop_unwatch(gate->loop, (*door)->watch);
		loop_timer_stop(gate->loop, &(*door)->pause);
		free(*door);
	}
	loop_timer_stop(gate->loop, &gate->heartbeat);
	return NULL;
}

static void destroy_gate(struct gate *gate)
{
	if (gate->loop)
		loop_destroy(gate->loop);
	map_deinit(&gate->waiting);
	VEC_FREE(&gate->doors);
	free(gate);
}

struct error *gate_start(struct heap_service *service, struct gate **ret)
{
	struct gate *gate = NEW(struct gate);
	*gate = (struct gate){ .service = service };
	struct error *err = loop_create(&gate->loop);
	err = err ?: thread_start(&gate->thread, "cairn-gate", run_gate, gate);
	if (err)
		destroy_gate(gate);
	else
		*ret = gate;
	return err;
}

static void quit(void *loop)
{
	loop_quit(loop);
}

void gate_stop(struct gate *gate)
{
	if (!gate)
		return;
	loop_post(gate->loop, quit, gate->loop);
	pthread_join(gate->thread, NULL);
	destroy_gate(gate);
}
