#include "image/viewer.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_GROUPS 256

uid_t viewer_uid(const struct image_viewer *viewer)
{
	return viewer ? viewer->uid : geteuid();
}

static bool is_own_root(int root_fd)
{
	struct statx theirs, ours;
	unsigned wanted = STATX_INO | STATX_MNT_ID;
	return statx(root_fd, "", AT_EMPTY_PATH, wanted, &theirs) == 0 &&
	       statx(AT_FDCWD, "/", 0, wanted, &ours) == 0 && (ours.stx_mask & wanted) == wanted &&
	       theirs.stx_mnt_id == ours.stx_mnt_id && theirs.stx_ino == ours.stx_ino;
}

void viewer_init_copy(struct image_viewer *copy, const struct image_viewer *viewer)
{
	*copy = (struct image_viewer){
		.uid = viewer_uid(viewer),
		.gid = viewer ? viewer->gid : getegid(),
		.root_fd = -1,
	};
	if (viewer && viewer->root_fd >= 0 && !is_own_root(viewer->root_fd))
		copy->root_fd = fcntl(viewer->root_fd, F_DUPFD_CLOEXEC, 3);
}

void viewer_deinit(struct image_viewer *copy)
{
	drop_fd(&copy->root_fd);
}

static int open_under(int root_fd, const char *path, int flags)
{
	if (root_fd < 0 || path[0] != '/')
		return open(path, flags);
	struct open_how how = { .flags = (uint64_t)flags, .resolve = RESOLVE_IN_ROOT };
	int fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
	if (fd >= 0 || (errno != ENOSYS && errno != EPERM && errno != EAGAIN))
		return fd;
	return openat(root_fd, path + strspn(path, "/"), flags);
}

static int keep_if_regular(int fd)
{
	struct stat status;
	if (fd < 0 || (fstat(fd, &status) == 0 && S_ISREG(status.st_mode)))
		return fd;
	close(fd);
	errno = EINVAL;
	return -1;
}

static int open_regular(int root_fd, const char *path)
{
	// Opening a device can have effects, so look first.
	CLEANUP(drop_fd) int look = keep_if_regular(open_under(root_fd, path, O_PATH | O_CLOEXEC));
	if (look < 0)
		return -1;
	return keep_if_regular(
		open_under(root_fd, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
}

// These calls change the calling thread alone; glibc's setgroups() would change all threads.
static int open_as_user(const struct image_viewer *viewer, const char *path)
{
	gid_t groups[MAX_GROUPS];
	int group_count = getgroups(MAX_GROUPS, groups);
	if (group_count < 0 || (group_count > 0 && syscall(SYS_setgroups, 0, NULL) != 0))
		return -1;
	gid_t own_gid = (gid_t)setfsgid(viewer->gid);
	uid_t own_uid = (uid_t)setfsuid(viewer->uid);
	bool changed = (uid_t)setfsuid((uid_t)-1) == viewer->uid &&
		       (gid_t)setfsgid((gid_t)-1) == viewer->gid;
	int fd = changed ? open_regular(viewer->root_fd, path) : -1;
	int errnum = changed ? errno : EPERM;
	setfsuid(own_uid);
	setfsgid(own_gid);
	if (group_count > 0)
		syscall(SYS_setgroups, group_count, groups);
	errno = errnum;
	return fd;
}

int viewer_open(const struct image_viewer *viewer, const char *path)
{
	if (viewer && viewer->uid != 0 && geteuid() == 0)
		return open_as_user(viewer, path);
	return open_regular(viewer ? viewer->root_fd : -1, path);
}
