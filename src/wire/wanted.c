// The engine writes the page with pwrite() and never maps it: it may belong to another user.
#include "wire/wanted.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
	PATH_BYTES = 512
};

static bool join(char *path, size_t size, const char *first, const char *second)
{
	if (strlen(first) + strlen(second) >= size)
		return false;
	stpcpy(stpcpy(path, first), second);
	return true;
}

bool wanted_run_dir(char *path, size_t size)
{
	const char *folder = secure_getenv(WIRE_RUN_DIR_VARIABLE);
	if (folder && *folder)
		return join(path, size, folder, "");
	if (geteuid() == 0)
		return join(path, size, WIRE_SYSTEM_RUN_DIR, "");
	folder = secure_getenv("XDG_RUNTIME_DIR");
	return folder && *folder && join(path, size, folder, "/cairn");
}

// Modes are set whatever the umask, since other users' programs are to read the page.
static int create_file(const char *run_dir, const char *path, mode_t mode)
{
	if (mkdir(run_dir, 0755) == 0)
		chmod(run_dir, 0755);
	int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	if (fd >= 0)
		fchmod(fd, mode);
	return fd;
}

// Returns a descriptor of a regular file with one name, or -errno.
static int open_file(const char *run_dir, const char *name, int access, mode_t mode, off_t size)
{
	char path[PATH_BYTES];
	if (!join(path, sizeof(path), run_dir, name))
		return -ENAMETOOLONG;
	int flags = access | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY;
	int fd = open(path, flags);
	if (fd < 0 && errno == ENOENT)
		fd = create_file(run_dir, path, mode);
	if (fd < 0 && errno == EEXIST)
		fd = open(path, flags);
	if (fd < 0)
		return -errno;

	struct stat status;
	int failure = 0;
	if (fstat(fd, &status) || !S_ISREG(status.st_mode) || status.st_nlink != 1)
		failure = EINVAL;
	// By name if the descriptor is read-only: its creator may not have got this far yet.
	else if (status.st_size < size && ftruncate(fd, size) && truncate(path, size))
		failure = errno;
	if (failure)
		close(fd);
	return failure ? -failure : fd;
}

int wanted_open(const char *run_dir, bool writable)
{
	return open_file(run_dir, "/wanted", writable ? O_RDWR : O_RDONLY, 0644,
			 sizeof(struct wanted_page));
}

static bool set_lock(int fd, unsigned slot, short type)
{
	struct flock lock = { .l_type = type, .l_whence = SEEK_SET, .l_start = slot, .l_len = 1 };
	return fcntl(fd, F_OFD_SETLK, &lock) == 0;
}

// The locks are on a file of their own, which other users cannot open and so cannot hold.
int wanted_claim(struct wanted_claim *claim, const char *run_dir)
{
	int page_fd = wanted_open(run_dir, true);
	if (page_fd < 0)
		return -page_fd;
	int lock_fd = open_file(run_dir, "/wanted.lock", O_RDWR, 0600, 0);
	for (unsigned slot = 0; lock_fd >= 0 && slot < WANTED_SLOTS; slot++) {
		if (set_lock(lock_fd, slot, F_WRLCK)) {
			*claim = (struct wanted_claim){ page_fd, lock_fd, slot };
			return 0;
		}
	}
	close(page_fd);
	if (lock_fd < 0)
		return -lock_fd;
	close(lock_fd);
	return EBUSY;
}

static int write_at(int fd, const void *data, size_t size, size_t offset)
{
	ssize_t written = pwrite(fd, data, size, (off_t)offset);
	if (written < 0)
		return errno;
	return (size_t)written == size ? 0 : ENOSPC;
}

static size_t slot_offset(unsigned slot)
{
	return offsetof(struct wanted_page, slots) + slot * sizeof(struct wanted_slot);
}

// A slot that holds a token and can be locked is a dead engine's. Its clients leave when it clears.
static void clear_dead_slots(const struct wanted_claim *claim)
{
	for (unsigned slot = 0; slot < WANTED_SLOTS; slot++) {
		uint64_t token = 0;
		size_t token_at = slot_offset(slot) + offsetof(struct wanted_slot, contact.token);
		if (slot == claim->slot ||
		    pread(claim->page_fd, &token, sizeof(token), (off_t)token_at) <= 0 || !token ||
		    !set_lock(claim->lock_fd, slot, F_WRLCK))
			continue;
		write_at(claim->page_fd, &(struct wanted_slot){ 0 }, sizeof(struct wanted_slot),
			 slot_offset(slot));
		set_lock(claim->lock_fd, slot, F_UNLCK);
	}
}

// A client that reads a half-written slot looks again when the generation changes.
int wanted_publish(const struct wanted_claim *claim, const struct wanted_slot *slot)
{
	clear_dead_slots(claim);
	int failure = write_at(claim->page_fd, slot, sizeof(*slot), slot_offset(claim->slot));
	if (failure)
		return failure;
	// The time and the slot make a value that no engine has written before.
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	uint64_t generation = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
	generation = generation * WANTED_SLOTS + claim->slot;
	return write_at(claim->page_fd, &generation, sizeof(generation),
			offsetof(struct wanted_page, generation));
}

void wanted_release(struct wanted_claim *claim)
{
	wanted_publish(claim, &(struct wanted_slot){ 0 });
	close(claim->page_fd);
	close(claim->lock_fd);
}
