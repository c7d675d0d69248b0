#include "client/dormant.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "arch/syscall.h"
#include "client/state.h"
#include "client/threads.h"
#include "wire/wanted.h"

enum {
	PATH_BYTES = 512,
	IDLE_MS = 20,
	POLL_GROWTH_BYTES = 4
};

// The user's and the system's.
static struct {
	const struct wanted_page *page;
	uid_t owner;
	_Atomic uint64_t seen; // Generation.
} watched[2];
static size_t watched_count;

// From start-up: servers rewrite their arguments, and may lose sight of /proc.
static char first_argument[WANTED_NAME_BYTES], executable[WANTED_NAME_BYTES];

// Whoever can write the page can send this process to their engine, or truncate it under the
// mapping.
static void watch(const char *run_dir)
{
	int fd = wanted_open(run_dir, false);
	if (fd < 0)
		return;
	struct stat status;
	long page = -1;
	if (fstat(fd, &status) == 0 && (status.st_uid == 0 || status.st_uid == geteuid()) &&
	    !(status.st_mode & (S_IWGRP | S_IWOTH)))
		page = RAW_SYSCALL(SYS_mmap, NULL, sizeof(struct wanted_page), PROT_READ,
				   MAP_SHARED, fd);
	RAW_SYSCALL(SYS_close, fd);
	if (page < 0)
		return;
	watched[watched_count].page = (const void *)page;
	watched[watched_count++].owner = status.st_uid;
}

static void copy_base_name(char name[WANTED_NAME_BYTES], const char *path)
{
	const char *slash = strrchr(path, '/');
	const char *base = slash ? slash + 1 : path;
	memcpy(name, base, strnlen(base, WANTED_NAME_BYTES - 1));
}

void dormant_init(void)
{
	char path[PATH_BYTES] = "";
	if (wanted_run_dir(path, sizeof(path)))
		watch(path);
	const char *chosen = secure_getenv(WIRE_RUN_DIR_VARIABLE);
	if (!(chosen && *chosen) && geteuid() != 0)
		watch(WIRE_SYSTEM_RUN_DIR);
	if (!watched_count)
		return;
	copy_base_name(first_argument, program_invocation_name ? program_invocation_name : "");
	long size = RAW_SYSCALL(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", path, sizeof(path) - 1);
	path[size > 0 ? size : 0] = '\0';
	copy_base_name(executable, path);
}

bool dormant_has_news(void)
{
	for (size_t i = 0; i < watched_count; i++) {
		if (watched[i].page->generation != watched[i].seen)
			return true;
	}
	return false;
}

void dormant_look_again(void)
{
	for (size_t i = 0; i < watched_count; i++)
		watched[i].seen = 0;
}

// A config's names are cut at the first '@' before the base name is taken, and `record -n`'s are
// not.
static bool is_name_of(const char *wanted, const char *argument)
{
	const char *ends[] = { strchrnul(argument, '@'), strchrnul(argument, '\0') };
	for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
		const char *slash = memrchr(argument, '/', (size_t)(ends[i] - argument));
		const char *base = slash ? slash + 1 : argument;
		size_t length = MIN((size_t)(ends[i] - base), WANTED_NAME_BYTES - 1);
		if (strnlen(wanted, WANTED_NAME_BYTES - 1) == length &&
		    !memcmp(wanted, base, length))
			return true;
	}
	return false;
}

static bool slot_matches(const struct wanted_slot *slot)
{
	if (slot->everyone)
		return true;
	int32_t pid = (int32_t)RAW_SYSCALL(SYS_getpid);
	for (uint32_t i = 0; i < slot->pid_count && i < WANTED_PIDS; i++) {
		if (slot->pids[i] == pid)
			return true;
	}
	char comm[16];
	thread_own_name(comm);
	const char *names[] = { first_argument, executable, comm,
				program_invocation_name ? program_invocation_name : "" };
	for (uint32_t i = 0; i < slot->name_count && i < WANTED_NAMES; i++) {
		for (size_t j = 0; j < ARRAY_SIZE(names); j++) {
			if (is_name_of(slot->names[i], names[j]))
				return true;
		}
	}
	return false;
}

bool dormant_each_wanting(bool (*try_engine)(const struct wire_contact *, enum hello_reason),
			  enum hello_reason reason)
{
	for (size_t i = 0; i < watched_count; i++) {
		uint64_t generation = watched[i].page->generation;
		if (atomic_exchange(&watched[i].seen, generation) == generation)
			continue;
		for (size_t number = 0; number < WANTED_SLOTS; number++) {
			const struct wanted_slot *slot = &watched[i].page->slots[number];
			if (!slot->in_use || !slot_matches(slot))
				continue;
			struct wire_contact contact = slot->contact;
			contact.uid = watched[i].owner;
			for (size_t j = 0; j < WIRE_MAX_ADDRESSES; j++)
				contact.addresses[j][WIRE_ADDRESS_BYTES - 1] = '\0';
			if (try_engine(&contact, reason))
				return true;
		}
	}
	return false;
}

const uint64_t *dormant_find_token(uint64_t token)
{
	for (size_t i = 0; token && i < watched_count; i++) {
		for (size_t number = 0; number < WANTED_SLOTS; number++) {
			const uint64_t *posted = &watched[i].page->slots[number].contact.token;
			if (*posted == token)
				return posted;
		}
	}
	return NULL;
}

// A thread that allocates seldom looks every time, and so is caught at its next block. The gap
// grows while it is busy, until looking costs next to nothing.
int64_t dormant_poll_bytes(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	uint32_t now_ms = (uint32_t)(now.tv_sec * 1000 + now.tv_nsec / 1000000);
	int bytes = this_thread.poll_bytes + this_thread.poll_bytes / 256 + POLL_GROWTH_BYTES;
	bool idle = now_ms - this_thread.last_poll_ms > IDLE_MS;
	this_thread.poll_bytes = idle ? 0 : (uint16_t)MIN(bytes, DORMANT_MAX_POLL_BYTES);
	this_thread.last_poll_ms = now_ms;
	return this_thread.poll_bytes;
}
