#include "heap/run_directory.h"

#include "base/file.h"
#include "base/proc.h"
#include "heap/threads.h"
#include "wire/ring_reader.h"

#include <errno.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#define RING_NAME "/memfd:" RING_FILE_PREFIX

static struct error *claim_slot(struct run_directory *directory, const char *path)
{
	int failure = wanted_claim(&directory->claim, path);
	if (failure == EBUSY)
		return error_hint(error_create("%d engines are using the run directory %s already",
					       WANTED_SLOTS, path),
				  "wait for one of those recordings to end");
	if (failure)
		return error_hint(
			error_from_errno(failure, "cannot use the run directory %s", path),
			"set " WIRE_RUN_DIR_VARIABLE " to a folder that you can write to");
	struct stat status;
	if (!fstat(directory->claim.page_fd, &status))
		directory->page_inode = status.st_ino;
	return NULL;
}

// Whoever has the slot has its socket's name, so a file that a dead engine left can go.
static void add_own_socket(struct run_directory *directory, const char *path)
{
	CLEANUP(drop_free) char *folder = realpath(path, NULL);
	CLEANUP(drop_free)
	char *address = xasprintf("%s/engine-%u.sock", folder ?: path, directory->claim.slot);
	unlink(address);
	sockets_add_path(&directory->sockets, address);
}

struct error *run_directory_open(int socket, struct run_directory **ret)
{
	CLEANUP(drop_fd) int inherited = socket;
	char path[PATH_MAX];
	if (!wanted_run_dir(path, sizeof(path)))
		return error_hint(error_create("there is no run directory to meet programs in"),
				  "set " WIRE_RUN_DIR_VARIABLE " or XDG_RUNTIME_DIR, for them too");
	struct run_directory *directory = NEW(struct run_directory);
	struct error *err = claim_slot(directory, path);
	if (err) {
		free(directory);
		return err;
	}
	err = sockets_init(&directory->sockets);
	if (!err && inherited >= 0)
		err = sockets_add_inherited(&directory->sockets, take_fd(&inherited));
	else if (!err)
		add_own_socket(directory, path);
	if (err)
		run_directory_close(directory);
	else
		*ret = directory;
	return err;
}

void run_directory_close(struct run_directory *directory)
{
	if (!directory)
		return;
	sockets_unlink(&directory->sockets);
	wanted_release(&directory->claim);
	sockets_deinit(&directory->sockets);
	free(directory);
}

struct error *run_directory_publish(const struct run_directory *directory, struct wanted_slot *slot)
{
	slot->in_use = slot->everyone || slot->pid_count || slot->name_count;
	slot->contact = directory->sockets.contact;
	int failure = wanted_publish(&directory->claim, slot);
	return failure ? error_from_errno(failure, "cannot wake programs through the run directory")
		       : NULL;
}

struct mapped_file {
	uint64_t inode;
	const char *path;
};

// Cuts the next line off the text of a maps file.
static bool next_mapped_file(char **text, struct mapped_file *file)
{
	char *line = strsep(text, "\n");
	if (!line)
		return false;
	for (int field = 0; field < 4; field++) {
		line += strcspn(line, " ");
		line += strspn(line, " ");
	}
	file->inode = strtoull(line, &line, 10);
	file->path = line + strspn(line, " ");
	return true;
}

static pid_t engine_of_ring(const struct mapped_file *file)
{
	if (strncmp(file->path, RING_NAME, strlen(RING_NAME)) != 0)
		return 0;
	return (pid_t)strtol(file->path + strlen(RING_NAME), NULL, 10);
}

// An idle client keeps a closed ring mapped, but an engine lets go of it at once.
static bool engine_holds_ring(pid_t engine, uint64_t inode)
{
	CLEANUP(buf_deinit) struct buf maps = { 0 };
	int failure = proc_read(engine, "maps", &maps);
	if (failure)
		return failure == EACCES && proc_has_name(engine, "cairn");
	struct mapped_file file;
	for (char *text = maps.data; next_mapped_file(&text, &file);)
		if (file.inode == inode && engine_of_ring(&file))
			return true;
	return false;
}

// The ring's name has the engine's pid as its own namespace knows it.
static pid_t find_engine(pid_t client, const struct mapped_file *ring)
{
	pid_t named = engine_of_ring(ring);
	if (named <= 0)
		return 0;
	if (named != client && named != getpid() && engine_holds_ring(named, ring->inode))
		return named;
	CLEANUP(drop_vec) pid_list all = { 0 };
	if (innermost_id(client) != client)
		proc_list_processes(&all);
	VEC_EACH(pid, &all)
		if (*pid != named && *pid != client && proc_has_name(*pid, "cairn") &&
		    innermost_id(*pid) == named && engine_holds_ring(*pid, ring->inode))
			return *pid;
	return 0;
}

struct client_traces client_traces_of(const struct run_directory *directory, pid_t pid)
{
	struct client_traces traces = { 0 };
	CLEANUP(buf_deinit) struct buf maps = { 0 };
	if (proc_read(pid, "maps", &maps))
		return traces;
	struct mapped_file file;
	for (char *text = maps.data; next_mapped_file(&text, &file);) {
		const char *name = path_base_name(file.path);
		traces.loaded |= strstr(name, "libcairn") != NULL;
		traces.watches_page |=
			directory && file.inode == directory->page_inode && !strcmp(name, "wanted");
		if (!traces.other_engine)
			traces.other_engine = find_engine(pid, &file);
	}
	return traces;
}

char *client_describe_other_engine(pid_t pid)
{
	pid_t engine = client_traces_of(NULL, pid).other_engine;
	if (!engine)
		return NULL;
	CLEANUP(buf_deinit) struct buf cmdline = { 0 };
	proc_read(engine, "cmdline", &cmdline);
	size_t second = strlen(buf_text(&cmdline)) + 1;
	return xasprintf("cairn %.16s (pid %d)",
			 second < cmdline.size ? cmdline.data + second : "engine", engine);
}
