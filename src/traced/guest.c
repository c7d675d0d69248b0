#include "traced/guest.h"

#include "base/file.h"
#include "base/loop.h"
#include "base/text.h"
#include "heap/listener.h"
#include "heap/service.h"
#include "image/program.h"
#include "recording/client_library.h"
#include "recording/launch.h"
#include "wire/handshake.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

// How much longer than the daemon the program waits, in case the daemon is stuck.
#define GRACE_MS 5000
#define CONTACT_PREFIX WIRE_CONTACT_VARIABLE "="

struct guest {
	struct launch launch;
	const char *argument0;
	bool waiting;
	int socket; // The program inherits the other end.
	// For the programs that it turns into by exec, which find the inherited socket used up.
	struct heap_listener *listener;

	struct loop *loop;
	int pidfd;
	struct loop_watch *watch;
	void (*ended)(void *context);
	void *context;
};

// The listener's contact, with the inherited socket put first.
static struct error *describe_contact(const struct guest *guest, int inherited,
				      struct buf *variable)
{
	struct stat file;
	if (fcntl(inherited, F_SETFD, 0) || fstat(inherited, &file))
		return error_from_errno(errno, "cannot pass a socket on to %s", guest->argument0);
	struct wire_contact contact = { 0 };
	for (const char *const *entry = heap_listener_environment(guest->listener); *entry;
	     entry++) {
		if (text_starts_with(*entry, CONTACT_PREFIX))
			wire_contact_parse(&contact, *entry + strlen(CONTACT_PREFIX));
	}
	memmove(contact.addresses[1], contact.addresses[0],
		sizeof(contact.addresses) - sizeof(contact.addresses[0]));
	snprintf(contact.addresses[0], sizeof(contact.addresses[0]), "#%d.%ju", inherited,
		 (uintmax_t)file.st_ino);
	char text[WIRE_CONTACT_BYTES];
	wire_contact_format(&contact, text);
	buf_printf(variable, CONTACT_PREFIX "%s", text);
	return NULL;
}

static struct error *launch(struct guest *guest, char *const *command, uint32_t wait_ms)
{
	CLEANUP(drop_free) char *library = NULL;
	struct error *err =
		client_library_for_preload(&library) ?: heap_listener_create(&guest->listener);
	if (err)
		return err;
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return error_from_errno(errno, "cannot create a socket for %s", guest->argument0);
	guest->socket = ends[0];
	CLEANUP(drop_fd) int inherited = ends[1];
	CLEANUP(buf_deinit) struct buf contact = { 0 };
	err = describe_contact(guest, inherited, &contact);
	struct launch_request request = {
		.command = command,
		.library = library,
		.environment = (const char *[]){ buf_text(&contact), NULL },
		.patience_ms = wait_ms + GRACE_MS,
	};
	err = err ?: launch_beside(&request, &guest->launch);
	if (!err)
		take_fd(&inherited); // It was closed with the program's other descriptors.
	return err;
}

struct error *guest_launch(char *const *command, uint32_t wait_ms, struct guest **ret)
{
	struct guest *guest = NEW(struct guest);
	*guest = (struct guest){ .argument0 = command[0], .socket = -1, .pidfd = -1 };
	struct error *err = launch(guest, command, wait_ms);
	guest->waiting = !err;
	if (err)
		guest_destroy(guest);
	else
		*ret = guest;
	return err;
}

void guest_destroy(struct guest *guest)
{
	if (!guest)
		return;
	heap_listener_destroy(guest->listener);
	guest_release(guest);
	if (guest->watch)
		loop_unwatch(guest->loop, guest->watch);
	drop_fd(&guest->pidfd);
	free(guest);
}

static void on_exit_seen(void *data, uint32_t events)
{
	(void)events;
	struct guest *guest = data;
	loop_unwatch(guest->loop, take_ptr(&guest->watch));
	guest->ended(guest->context);
}

struct error *guest_serve(struct guest *guest, struct loop *loop, struct heap_service *service,
			  void (*ended)(void *context), void *context)
{
	heap_service_add_listener(service, take_ptr(&guest->listener));
	guest->loop = loop;
	guest->ended = ended;
	guest->context = context;
	guest->pidfd = proc_open_pidfd(guest->launch.pid);
	if (guest->pidfd >= 0)
		guest->watch = loop_watch(loop, guest->pidfd, EPOLLIN, on_exit_seen, guest);
	return guest->watch ? NULL : error_from_errno(errno, "cannot watch %s", guest->argument0);
}

bool guest_is_wanted(const struct guest *guest, const struct config_source *source)
{
	pid_t pid = guest->launch.pid;
	if (source->cpu)
		return cpu_scope_admits_command(&source->cpu->scope, pid, guest->argument0);
	const struct heap_config *heap = source->heap;
	if (guest->waiting ? heap->no_startup : heap->no_running)
		return false;
	for (size_t i = 0; i < heap->pid_count; i++) {
		if (heap->pids[i] == pid)
			return true;
	}
	return heap_config_matches_command(heap, guest->argument0);
}

// Says so if the heap will be seen only in part, or not at all.
static void warn_of_hidden_heap(const struct guest *guest, struct recording *recording)
{
	CLEANUP(program_deinit) struct program program = { 0 };
	if (guest->waiting)
		program_examine_file(guest->argument0, &program);
	else
		program_examine_process(guest->launch.pid, &program);
	if (program.reason)
		recording_warn(recording, TRACE__NOTICE_KIND__HEAP_EMPTY, guest->launch.pid,
			       program_error(&program));
}

static struct error *record_heap(struct guest *guest, struct heap_config config,
				 enum recording_entry entry, struct recording *recording)
{
	config.all = false;
	config.process_cmdline.count = 0;
	config.pids = &guest->launch.pid;
	config.pid_count = 1;
	// Until its exec, the process is cairn itself and must not be entered.
	config.no_running = guest->waiting;
	struct error *err = recording_add_heap(recording, &config, entry);
	if (!err)
		warn_of_hidden_heap(guest, recording);
	if (!err && guest->socket >= 0)
		heap_session_adopt(recording_heap_session(recording), take_fd(&guest->socket),
				   guest->launch.pid, geteuid(), getegid());
	return err;
}

static struct error *record_cpu(const struct guest *guest, struct cpu_config config,
				struct recording *recording)
{
	config.scope = (struct cpu_scope_config){ 0 };
	struct cpu_source *source;
	struct error *err = recording_add_cpu(recording, &config, &source);
	if (err)
		return err;
	return guest->waiting ? cpu_source_add_child(source, guest->launch.pid)
			      : cpu_source_add_process(source, guest->launch.pid);
}

struct error *guest_record(struct guest *guest, const struct config_source *source,
			   enum recording_entry entry, struct recording *recording)
{
	return source->heap ? record_heap(guest, *source->heap, entry, recording)
			    : record_cpu(guest, *source->cpu, recording);
}

bool guest_is_waiting(const struct guest *guest)
{
	return guest->waiting;
}

void guest_release(struct guest *guest)
{
	drop_fd(&guest->socket);
	if (guest->waiting)
		launch_release(&guest->launch);
	guest->waiting = false;
}
