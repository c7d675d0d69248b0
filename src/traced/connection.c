#include "traced/connection.h"

#include "base/file.h"
#include "base/loop.h"
#include "base/thread.h"
#include "base/vec.h"
#include "trace/packet.h"
#include "traced/chunk_sink.h"
#include "traced/outbox.h"
#include "traced/pages.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#define MAX_CHUNKS_PER_COMMIT 256
#define MAX_WAITING_EVENTS 65536

// With neither member set, it stands for `synced`.
struct event {
	Ipc__Command *command;
	struct error *lost;
};

struct connection {
	struct loop *loop;
	struct connection_observer observer;
	struct outbox *outbox;
	pthread_t thread;

	// The thread's own.
	int socket;
	int received_fd;
	struct port port;
	struct pages pages;

	pthread_mutex_t lock;
	VEC(struct event) events; // For the loop, which gets one post for each.
	size_t chunk_size;
};

static struct event take_event(struct connection *connection)
{
	LOCK_SCOPE(&connection->lock);
	struct event *events = connection->events.items, first = events[0];
	memmove(events, events + 1, --connection->events.count * sizeof(*events));
	return first;
}

static void deliver_event(void *data)
{
	struct connection *connection = data;
	const struct connection_observer *observer = &connection->observer;
	struct event event = take_event(connection);
	if (event.lost) {
		observer->lost(observer->context, event.lost);
	} else if (event.command) {
		observer->command(observer->context, event.command);
		ipc__command__free_unpacked(event.command, NULL);
	} else {
		observer->synced(observer->context);
	}
}

// Returns false if the loop has fallen hopelessly behind.
static bool post_event(struct connection *connection, struct event event)
{
	LOCK_SCOPE(&connection->lock);
	VEC_PUSH(&connection->events, event);
	loop_post(connection->loop, deliver_event, connection);
	return connection->events.count < MAX_WAITING_EVENTS;
}

static void on_synced(void *context)
{
	post_event(context, (struct event){ 0 });
}

static struct error *map_pages(struct connection *connection, uint32_t page_size_kb)
{
	CLEANUP(drop_fd) int fd = take_fd(&connection->received_fd);
	struct error *err = pages_map(&connection->pages, fd, page_size_kb);
	LOCK_SCOPE(&connection->lock);
	if (!err)
		connection->chunk_size = pages_chunk_size(&connection->pages);
	return err;
}

static struct error *on_command(void *context, Ipc__Command *command)
{
	struct connection *connection = context;
	struct error *err = NULL;
	if (!connection->pages.memory && command->setup_tracing)
		err = map_pages(connection, command->setup_tracing->page_size_kb);
	else if (!connection->pages.memory &&
		 (command->setup_data_source || command->start_data_source))
		err = error_create("the service set up a data source without shared memory");
	if (err)
		ipc__command__free_unpacked(command, NULL);
	else if (!post_event(connection, (struct event){ .command = command }))
		err = error_create(
			"the service sends commands faster than they can be carried out");
	return err;
}

// Keeps the first descriptor that came, and closes any other.
static void take_descriptors(struct connection *connection, struct msghdr *message)
{
	const struct cmsghdr *header = CMSG_FIRSTHDR(message);
	if (!header || header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS)
		return;
	for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= header->cmsg_len; at += sizeof(int)) {
		CLEANUP(drop_fd) int fd = -1;
		memcpy(&fd, CMSG_DATA(header) + at, sizeof(fd));
		if (connection->received_fd < 0)
			connection->received_fd = take_fd(&fd);
	}
}

static struct error *socket_error(int errnum)
{
	if (errnum == EAGAIN || errnum == EINTR)
		return NULL;
	if (errnum == EPIPE || errnum == ECONNRESET)
		return error_create("it closed the connection");
	return error_from_errno(errnum, "its socket failed");
}

static struct error *receive(struct connection *connection)
{
	char bytes[16 * KIB];
	union {
		struct cmsghdr alignment;
		char bytes[CMSG_SPACE(sizeof(int))];
	} control;
	struct msghdr message = { .msg_iov = &(struct iovec){ bytes, sizeof(bytes) },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };
	ssize_t size = recvmsg(connection->socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
	if (size <= 0)
		return socket_error(size ? errno : EPIPE);
	take_descriptors(connection, &message);
	return port_receive(&connection->port, bytes, (size_t)size);
}

static struct error *transmit(struct connection *connection)
{
	struct buf *output = &connection->port.output;
	if (!output->size)
		return NULL;
	ssize_t sent =
		send(connection->socket, output->data, output->size, MSG_DONTWAIT | MSG_NOSIGNAL);
	if (sent < 0)
		return socket_error(errno);
	output->size -= (size_t)sent;
	memmove(output->data, output->data + sent, output->size);
	return NULL;
}

// Moves the chunks at the front of the outbox into free pages, and commits them.
static bool commit_chunks(struct connection *connection)
{
	Ipc__CommitData__Chunk chunks[MAX_CHUNKS_PER_COMMIT], *list[MAX_CHUNKS_PER_COMMIT];
	Ipc__CommitData commit = IPC__COMMIT_DATA__INIT;
	commit.chunks_to_move = list;
	for (uint32_t page = 0; commit.n_chunks_to_move < MAX_CHUNKS_PER_COMMIT; page++) {
		const struct parcel *parcel = outbox_first(connection->outbox);
		if (!parcel || parcel->kind != PARCEL_CHUNK ||
		    !pages_put(&connection->pages, parcel->chunk, parcel->size, &page))
			break;
		Ipc__CommitData__Chunk *chunk = &chunks[commit.n_chunks_to_move];
		ipc__commit_data__chunk__init(chunk);
		PB_SET(chunk, page, page);
		PB_SET(chunk, chunk, 0);
		PB_SET(chunk, target_buffer, (uint32_t)parcel->id);
		list[commit.n_chunks_to_move++] = chunk;
		outbox_remove_first(connection->outbox);
	}
	if (commit.n_chunks_to_move)
		port_commit(&connection->port, &commit);
	return commit.n_chunks_to_move;
}

static void empty_outbox(struct connection *connection)
{
	for (const struct parcel *parcel; (parcel = outbox_first(connection->outbox));) {
		if (parcel->kind == PARCEL_CHUNK) {
			if (!commit_chunks(connection))
				return;
			continue;
		}
		if (parcel->kind == PARCEL_FLUSHED) {
			Ipc__CommitData commit = IPC__COMMIT_DATA__INIT;
			PB_SET(&commit, flush_request_id, parcel->id);
			port_commit(&connection->port, &commit);
		} else if (parcel->kind == PARCEL_STOPPED) {
			port_notify_stopped(&connection->port, parcel->id);
		} else {
			port_sync(&connection->port);
		}
		outbox_remove_first(connection->outbox);
	}
}

static struct error *wait_and_receive(struct connection *connection)
{
	struct pollfd ready[] = {
		{ connection->socket, connection->port.output.size ? POLLIN | POLLOUT : POLLIN, 0 },
		{ outbox_wake_fd(connection->outbox), POLLIN, 0 },
	};
	if (poll(ready, ARRAY_SIZE(ready), -1) < 0)
		return socket_error(errno);
	if (ready[1].revents)
		outbox_clear_wake(connection->outbox);
	return ready[0].revents & ~POLLOUT ? receive(connection) : NULL;
}

static void *serve(void *data)
{
	struct connection *connection = data;
	struct error *err = NULL;
	while (!err && !outbox_is_closed(connection->outbox)) {
		err = wait_and_receive(connection);
		empty_outbox(connection);
		err = err ?: transmit(connection);
	}
	outbox_close(connection->outbox);
	if (err)
		post_event(connection, (struct event){ .lost = err });
	return NULL;
}

static void release(struct connection *connection)
{
	VEC_EACH(event, &connection->events) {
		if (event->command)
			ipc__command__free_unpacked(event->command, NULL);
		error_destroy(event->lost);
	}
	VEC_FREE(&connection->events);
	if (connection->outbox)
		outbox_destroy(connection->outbox);
	pages_unmap(&connection->pages);
	port_deinit(&connection->port);
	drop_fd(&connection->received_fd);
	drop_fd(&connection->socket);
	pthread_mutex_destroy(&connection->lock);
	free(connection);
}

struct error *connection_create(struct loop *loop, int socket, const struct port_identity *identity,
				struct connection_observer observer, struct connection **ret)
{
	struct connection *connection = NEW(struct connection);
	*connection = (struct connection){
		.loop = loop, .observer = observer, .socket = socket, .received_fd = -1
	};
	pthread_mutex_init(&connection->lock, NULL);
	port_init(&connection->port, identity,
		  (struct port_handler){ on_synced, on_command, connection });
	struct error *err =
		outbox_create(&connection->outbox)
			?: thread_start(&connection->thread, "cairn-traced", serve, connection);
	if (err)
		release(connection);
	else
		*ret = connection;
	return err;
}

void connection_destroy(struct connection *connection)
{
	if (!connection)
		return;
	outbox_close(connection->outbox);
	pthread_join(connection->thread, NULL);
	loop_cancel_posts(connection->loop, connection);
	release(connection);
}

struct sink *connection_create_sink(struct connection *connection, uint32_t target_buffer)
{
	LOCK_SCOPE(&connection->lock);
	return chunk_sink_create(connection->outbox, connection->chunk_size, target_buffer);
}

void connection_acknowledge_flush(struct connection *connection, uint64_t request_id)
{
	outbox_add_message(connection->outbox, PARCEL_FLUSHED, request_id);
}

void connection_acknowledge_stop(struct connection *connection, uint64_t instance_id)
{
	outbox_add_message(connection->outbox, PARCEL_STOPPED, instance_id);
}

void connection_sync(struct connection *connection)
{
	outbox_add_message(connection->outbox, PARCEL_SYNC, 0);
}
