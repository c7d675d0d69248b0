// A heap service that writes to memory, and clients that a test drives record by record.
#pragma once

#include "base/loop.h"
#include "heap/service.h"
#include "heap/session.h"
#include "trace/frames.h"
#include "trace/notes.h"
#include "unit/memory_sink.h"
#include "wire/ring_writer.h"

#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

// Works on any thread, and without cmocka.
#define REQUIRE(condition)                                                              \
	do {                                                                            \
		if (!(condition)) {                                                     \
			fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition); \
			abort();                                                        \
		}                                                                       \
	} while (0)

struct rig {
	struct loop *loop;
	struct heap_service *service;
};

struct rig_session {
	struct heap_session *session;
	struct memory_sink sink;
	struct heap_output output;
	unsigned events[HEAP_EVENT_GUARDRAIL + 1], ends[HEAP_END_GUARDRAIL + 1];
	char problem[256]; // The latest.
};

static inline void rig_init(struct rig *rig, const struct heap_service_options *options)
{
	REQUIRE(!loop_create(&rig->loop));
	rig->service = heap_service_create(rig->loop, options);
}

static inline void rig_deinit(struct rig *rig)
{
	heap_service_destroy(rig->service);
	loop_destroy(rig->loop);
}

static inline void rig_count_event(void *context, const struct heap_event *event)
{
	struct rig_session *recording = context;
	recording->events[event->kind]++;
	recording->ends[event->end] += event->kind == HEAP_EVENT_ENDED;
	if (event->problem)
		snprintf(recording->problem, sizeof(recording->problem), "%s",
			 event->problem->message);
}

static inline void rig_start(struct rig *rig, struct rig_session *recording,
			     struct heap_config config)
{
	*recording = (struct rig_session){ 0 };
	memory_sink_init(&recording->sink);
	struct sink *sink = &recording->sink.base;
	recording->output = (struct heap_output){ .sink = sink,
						  .frames = frame_table_create(sink, NULL, 0),
						  .notes = notes_create(sink) };
	config.sampling_interval_bytes = config.sampling_interval_bytes ?: 1;
	REQUIRE(!heap_session_start(rig->service, &config, recording->output,
				    (struct heap_observer){ rig_count_event, recording },
				    &recording->session));
}

// The packets are then the caller's to read, and to free with memory_sink_deinit().
static inline void rig_stop(struct rig_session *recording)
{
	heap_session_destroy(recording->session);
	frame_table_finish(recording->output.frames);
	notes_destroy(recording->output.notes);
}

// A process that does nothing, for a client in this one to pose as.
static inline pid_t rig_spawn_idler(void)
{
	pid_t parent = getpid(), pid = fork();
	REQUIRE(pid >= 0);
	if (pid)
		return pid;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	while (getppid() == parent)
		pause();
	_exit(0);
}

static inline void rig_kill_idler(pid_t pid)
{
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
}

// Returns the client's end of a socket that the session has adopted.
static inline int rig_open_socket(struct rig_session *recording, pid_t pid, uid_t uid)
{
	int ends[2];
	REQUIRE(!socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends));
	heap_session_adopt(recording->session, ends[0], pid, uid, getegid());
	return ends[1];
}

// Returns false if the client was turned away.
static inline bool rig_connect(struct rig_session *recording, pid_t pid, uid_t uid,
			       enum hello_reason reason, struct ring_writer *client)
{
	int socket = rig_open_socket(recording, pid, uid);
	struct wire_hello hello = { WIRE_MAGIC, WIRE_VERSION, .reason = reason, .own_pid = pid };
	REQUIRE(!wire_send_hello(socket, &hello, &(struct wire_hello_fds){ -1, -1 }));
	struct wire_config config;
	struct wire_welcome_fds fds;
	int failure = wire_receive_welcome(socket, &config, &fds);
	close(socket);
	if (failure)
		return false;
	int access = PROT_READ | PROT_WRITE;
	void *ring =
		mmap(NULL, RING_CONTROL_BYTES + config.ring_bytes, access, MAP_SHARED, fds.ring, 0);
	void *doorbell = mmap(NULL, DOORBELL_BYTES, access, MAP_SHARED, fds.doorbell, 0);
	REQUIRE(ring != MAP_FAILED && doorbell != MAP_FAILED);
	close(fds.ring);
	close(fds.rules);
	close(fds.doorbell);
	config.patience_ms = 600000; // However starved the test is.
	ring_writer_init(client, ring, doorbell, &config);
	return true;
}

static inline void rig_disconnect(struct ring_writer *client)
{
	munmap(client->control, RING_CONTROL_BYTES + client->config.ring_bytes);
	munmap(client->doorbell, DOORBELL_BYTES);
}

// Returns false if the ring has closed.
static inline bool rig_send(const struct ring_writer *client, struct record_header header,
			    const void *fields, size_t size)
{
	struct ring_claim claim;
	header.words = (uint16_t)(1 + size / sizeof(uint64_t));
	if (!ring_claim(client, header.words, &claim))
		return false;
	ring_put_words(&claim, fields, header.words - 1u);
	ring_commit(&claim, ring_pack_header(header));
	return true;
}

// Allocates from a stack whose only frame is at address `stack`, which is its key too.
static inline bool rig_allocate(const struct ring_writer *client, struct record_header header,
				uint64_t address, uint64_t size, uint64_t stack, bool known)
{
	uint64_t fields[] = { address, size, 1, stack, 0, stack };
	memcpy(&fields[4], &(struct wire_stack){ .frame_count = 1 }, sizeof(uint64_t));
	header.type = RECORD_ALLOC;
	return rig_send(client, header, fields, (known ? 4 : 6) * sizeof(uint64_t));
}

static inline bool rig_free(const struct ring_writer *client, struct record_header header,
			    uint64_t address)
{
	header.type = header.type ?: RECORD_FREE;
	return rig_send(client, header, &address, sizeof(address));
}
