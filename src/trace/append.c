#include "trace/append.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/reader.h"
#include "trace/packet_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#define PACKET_TAG 0x0a
#define CHUNK_BYTES (256 * KIB)

struct error *trace_check_replaceable(const char *path)
{
	CLEANUP(drop_fd) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) != 0)
		return error_from_errno(errno, "cannot open %s", path);
	if (!S_ISREG(status.st_mode))
		return error_create("cannot rewrite %s: it is not a regular file", path);
	// The kernel grants no read lease on a file that is open for writing. Closing gives it up.
	if (fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) != 0 &&
	    errno == EAGAIN)
		return error_hint(error_create("%s is still being written", path),
				  "wait for the recording to end, or use cairn report --debug-dir");
	return NULL;
}

// How many of the bytes are whole packets. *is_stuck says that more bytes would not add one.
static size_t whole_packets(const struct buf *bytes, bool *is_stuck)
{
	struct reader rest = reader_over(bytes->data, bytes->size);
	size_t whole = 0;
	while (rest.left && !*is_stuck) {
		uint8_t tag = reader_u8(&rest);
		uint64_t size = reader_varint(&rest);
		*is_stuck = tag != PACKET_TAG || size > PACKET_MAX_BYTES ||
			    (rest.failed && bytes->size - whole > CHUNK_BYTES);
		reader_take(&rest, size);
		if (!rest.failed && !*is_stuck)
			whole = bytes->size - rest.left;
	}
	return whole;
}

static bool put(gzFile out, const char *bytes, size_t size)
{
	return !size || gzfwrite(bytes, 1, size, out) == size;
}

// Returns false if a read or write fails.
static bool copy_with(gzFile in, gzFile out, const struct buf *packets)
{
	CLEANUP(buf_deinit) struct buf held = { 0 };
	bool is_stuck = false;
	int count = 0;
	while (!is_stuck && (count = gzread(in, buf_room(&held, CHUNK_BYTES), CHUNK_BYTES)) > 0) {
		held.size += (size_t)count;
		size_t whole = whole_packets(&held, &is_stuck);
		if (!put(out, held.data, whole))
			return false;
		held.size -= whole;
		memmove(held.data, held.data + whole, held.size);
	}
	if (!put(out, packets->data, packets->size) || !put(out, held.data, held.size))
		return false;
	while (is_stuck && (count = gzread(in, buf_room(&held, CHUNK_BYTES), CHUNK_BYTES)) > 0)
		if (!put(out, held.data + held.size, (size_t)count))
			return false;
	return count == 0;
}

// Returns 0 or an errno value.
static int write_copy(const char *path, int out_fd, const struct buf *packets)
{
	struct stat status;
	if (stat(path, &status) != 0)
		return errno;
	if (fchown(out_fd, status.st_uid, status.st_gid) != 0)
		status.st_mode &= ~(mode_t)(S_ISUID | S_ISGID);
	errno = 0;
	gzFile in = gzopen(path, "re");
	gzFile out = in ? gzdopen(dup(out_fd), gzdirect(in) ? "wT" : "w") : NULL;
	bool copied = out && copy_with(in, out, packets);
	copied &= out && gzclose(out) == Z_OK;
	int errnum = errno ? errno : EIO;
	if (in)
		gzclose(in);
	if (!copied)
		return errnum;
	return fchmod(out_fd, status.st_mode & ALLPERMS) == 0 && fsync(out_fd) == 0 ? 0 : errno;
}

struct error *trace_append(const char *path, const struct buf *packets)
{
	CLEANUP(drop_free) char *target = realpath(path, NULL);
	if (!target)
		return error_from_errno(errno, "cannot open %s", path);
	int folder_length = (int)(path_base_name(target) - target);
	CLEANUP(drop_free) char *temporary = xasprintf("%.*s.cairn-XXXXXX", folder_length, target);

	// A signal waits until the temporary file is renamed or removed.
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	CLEANUP(drop_fd) int fd = mkostemp(temporary, O_CLOEXEC);
	int errnum = fd < 0 ? errno : write_copy(target, fd, packets);
	if (!errnum && rename(temporary, target) != 0)
		errnum = errno;
	if (errnum && fd >= 0)
		unlink(temporary);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (!errnum)
		return NULL;
	return error_hint(error_from_errno(errnum, "cannot replace %s", path),
			  "it is unchanged; copy it to a folder that you can write to and that has "
			  "room, or use cairn report --debug-dir");
}
