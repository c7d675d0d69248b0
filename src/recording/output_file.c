#include "recording/output_file.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static struct error *write_error(int errnum, const char *path)
{
	return error_hint(
		error_from_errno(errnum, "cannot write %s", path),
		"choose another file with -o, in a folder that exists and that you may write to");
}

// Names such as /dev/stdout are links to something that is not ours to rename.
static bool is_written_in_place(const char *path)
{
	struct stat file;
	if (stat(path, &file))
		return false;
	bool names_descriptor = text_starts_with(path, "/dev/std") ||
				text_starts_with(path, "/dev/fd/") ||
				text_starts_with(path, "/proc/");
	return !S_ISREG(file.st_mode) || names_descriptor;
}

static void set_access(int fd, bool is_private)
{
	if (!is_private) {
		mode_t mask = umask(0);
		umask(mask);
		fchmod(fd, 0666 & ~mask);
		return;
	}
	const char *sudo_uid = geteuid() == 0 ? getenv("SUDO_UID") : NULL;
	if (!sudo_uid)
		return;
	uint64_t uid;
	struct error *err = parse_number(sudo_uid, 0, UINT32_MAX - 1, &uid);
	if (!err)
		(void)!fchown(fd, (uid_t)uid, (gid_t)-1);
	error_destroy(err);
}

struct error *output_file_open(struct output_file *file, const char *pattern, bool is_private,
			       int *fd)
{
	*file = (struct output_file){ .pattern = pattern,
				      .is_regular = !is_written_in_place(pattern) };
	if (!file->is_regular) {
		*fd = open(pattern, O_WRONLY | O_TRUNC | O_CLOEXEC | O_NOCTTY);
		return *fd < 0 ? write_error(errno, pattern) : NULL;
	}
	const char *name = path_base_name(pattern);
	if (!*name)
		return write_error(*pattern ? EISDIR : ENOENT, pattern);
	CLEANUP(drop_free)
	char *draft = xasprintf("%.*s.cairn-XXXXXX", (int)(name - pattern), pattern);
	*fd = mkostemp(draft, O_CLOEXEC);
	if (*fd < 0)
		return write_error(errno, pattern);
	file->draft = take_ptr(&draft);
	flock(*fd, LOCK_EX | LOCK_NB);
	set_access(*fd, is_private);
	return NULL;
}

static char *expand(const char *pattern, pid_t pid)
{
	const char *name = path_base_name(pattern);
	struct buf path = { 0 };
	buf_append(&path, pattern, name - pattern);
	for (const char *at = name; *at; at++) {
		if (*at != '%' || !at[1] || !strchr("pt%", at[1])) {
			buf_putc(&path, *at);
		} else if (*++at == 'p') {
			buf_printf(&path, "%d", pid);
		} else if (*at == 't') {
			time_t now = time(NULL);
			struct tm local;
			localtime_r(&now, &local);
			path.size += strftime(buf_room(&path, 32), 32, "%Y%m%d-%H%M%S", &local);
		} else {
			buf_putc(&path, '%');
		}
	}
	return buf_take(&path);
}

static bool is_in_use(const char *path)
{
	CLEANUP(drop_fd) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	return fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) && errno == EWOULDBLOCK;
}

static char *with_own_pid(const char *path)
{
	const char *ending = strrchr(path_base_name(path), '.');
	if (!ending)
		ending = "";
	return xasprintf("%.*s.%d%s", (int)(strlen(path) - strlen(ending)), path, getpid(), ending);
}

struct error *output_file_publish(struct output_file *file, pid_t pid)
{
	file->path = file->draft ? expand(file->pattern, pid) : xstrdup(file->pattern);
	if (!file->draft)
		return NULL;
	if (is_in_use(file->path)) {
		CLEANUP(drop_free) char *taken = file->path;
		file->path = with_own_pid(taken);
		log_warning("another recording is writing to %s, so this one goes to %s", taken,
			    file->path);
	}
	CLEANUP(drop_free) char *old = xasprintf("%s.old", file->path);
	if (rename(file->path, old) && errno != ENOENT)
		return error_hint(error_from_errno(errno, "cannot keep the earlier %s as %s",
						   file->path, old),
				  "move it away, or choose another file with -o");
	if (rename(file->draft, file->path))
		return write_error(errno, file->path);
	free(take_ptr(&file->draft));
	return NULL;
}

void output_file_deinit(struct output_file *file)
{
	if (file->draft)
		unlink(file->draft);
	free(file->draft);
	free(file->path);
	*file = (struct output_file){ 0 };
}
