#include "heap/listener.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "heap/sockets.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define SOCKET_SUFFIX ".sock"

enum {
	STALE_SECONDS = 60 // Far more than lies between another engine's bind() and listen().
};

// A private /tmp is commoner than a private /dev/shm.
static const char *const folders[] = { "/dev/shm", "/tmp" };

static void add_paths(struct sockets *sockets)
{
	const char *name = sockets->contact.addresses[0] + 1;
	for (size_t i = 0; i < ARRAY_SIZE(folders) && !sockets->path; i++) {
		CLEANUP(drop_free) char *path = xasprintf("%s/%s" SOCKET_SUFFIX, folders[i], name);
		sockets_add_path(sockets, path);
	}
	// For a program that has neither this network nor this folder, but may look into /proc.
	if (sockets->path)
		snprintf(sockets->contact.addresses[sockets->address_count++], WIRE_ADDRESS_BYTES,
			 "/proc/%d/root%s", getpid(), sockets->path);
}

struct error *heap_listener_create(struct heap_listener **ret)
{
	CLEANUP(drop_free) struct heap_listener *listener = NEW(struct heap_listener);
	struct error *err = sockets_init(&listener->sockets);
	if (err)
		return err;
	add_paths(&listener->sockets);
	char contact[WIRE_CONTACT_BYTES];
	wire_contact_format(&listener->sockets.contact, contact);
	listener->environment[0] = xasprintf(WIRE_CONTACT_VARIABLE "=%s", contact);
	*ret = take_ptr(&listener);
	return NULL;
}

const char *const *heap_listener_environment(const struct heap_listener *listener)
{
	return (const char *const *)listener->environment;
}

void heap_listener_destroy(struct heap_listener *listener)
{
	if (!listener)
		return;
	sockets_deinit(&listener->sockets);
	free(listener->environment[0]);
	free(listener);
}

static bool is_abandoned(const char *path)
{
	struct stat status;
	if (lstat(path, &status) || !S_ISSOCK(status.st_mode) || status.st_uid != geteuid() ||
	    time(NULL) - status.st_mtime < STALE_SECONDS)
		return false;
	struct sockaddr_un where;
	socklen_t length = wire_socket_address(&where, path);
	CLEANUP(drop_fd) int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	return length && fd >= 0 && connect(fd, (struct sockaddr *)&where, length) &&
	       errno == ECONNREFUSED;
}

void heap_listener_remove_files(const struct heap_listener *listener)
{
	const char *own = listener->sockets.path;
	if (!own)
		return;
	sockets_unlink(&listener->sockets);
	CLEANUP(drop_free) char *folder = xstrndup(own, (size_t)(path_base_name(own) - own));
	DIR *entries = opendir(folder);
	if (!entries)
		return;
	for (const struct dirent *entry; (entry = readdir(entries));) {
		if (strlen(entry->d_name) != strlen(path_base_name(own)) ||
		    !text_starts_with(entry->d_name, "cairn-") ||
		    !text_ends_with(entry->d_name, SOCKET_SUFFIX))
			continue;
		CLEANUP(drop_free) char *path = xasprintf("%s%s", folder, entry->d_name);
		if (is_abandoned(path))
			unlink(path);
	}
	closedir(entries);
}
