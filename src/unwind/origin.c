#include "unwind/origin.h"

#include "base/file.h"
#include "base/proc.h"
#include "image/viewer.h"

#include <fcntl.h>
#include <unistd.h>

enum {
	NOBODY = 65534
};

// The last number on a line of /proc/PID/status: the file-system id, or the innermost pid.
static bool read_last_number(const char *status, const char *key, unsigned long *number)
{
	const char *field = proc_find_field(status, key);
	if (!field)
		return false;
	const char *tab = memrchr(field, '\t', strcspn(field, "\n"));
	*number = strtoul(tab ? tab : field, NULL, 10);
	return true;
}

static void read_status(struct origin *origin, bool with_rights)
{
	CLEANUP(buf_deinit) struct buf status = { 0 };
	if (proc_read(origin->pid, "status", &status))
		return;
	unsigned long uid = 0, gid = 0, own_pid = 0;
	if (with_rights && read_last_number(status.data, "Uid", &uid) &&
	    read_last_number(status.data, "Gid", &gid)) {
		origin->viewer.uid = (uid_t)uid;
		origin->viewer.gid = (gid_t)gid;
	}
	if (read_last_number(status.data, "NSpid", &own_pid))
		origin->own_pid = (pid_t)own_pid;
}

static void hold_root(struct origin *origin)
{
	CLEANUP(drop_fd) int root_fd = proc_open(origin->pid, "root", O_PATH | O_DIRECTORY);
	if (root_fd < 0)
		return;
	struct image_viewer current = { origin->viewer.uid, origin->viewer.gid, root_fd };
	viewer_deinit(&origin->viewer);
	viewer_init_copy(&origin->viewer, &current);
}

static void look_at_process(struct origin *origin)
{
	hold_root(origin);
	// Only root has rights to drop. A container's pids can be learnt only while it lives.
	bool needs_rights = !origin->rights_are_given && geteuid() == 0;
	if (needs_rights || origin->viewer.root_fd >= 0)
		read_status(origin, needs_rights);
}

void origin_init(struct origin *origin, struct space_owner owner)
{
	*origin = (struct origin){
		.pid = owner.pid,
		.rights_are_given = owner.uid != (uid_t)-1,
		.viewer = { owner.uid, owner.gid, -1 },
		.maps_fd = -1,
		.mem_fd = -1,
	};
	if (!origin->rights_are_given) {
		origin->viewer.uid = geteuid() ? geteuid() : NOBODY;
		origin->viewer.gid = geteuid() ? getegid() : NOBODY;
	}
	look_at_process(origin);
}

void origin_init_child(struct origin *origin, const struct origin *parent, pid_t child)
{
	*origin = *parent;
	origin->pid = child;
	origin->own_pid = 0;
	origin->maps_fd = origin->mem_fd = -1;
	viewer_init_copy(&origin->viewer, &parent->viewer);
}

void origin_deinit(struct origin *origin)
{
	viewer_deinit(&origin->viewer);
	drop_fd(&origin->maps_fd);
	drop_fd(&origin->mem_fd);
}

void origin_exec(struct origin *origin)
{
	drop_fd(&origin->maps_fd);
	drop_fd(&origin->mem_fd);
	look_at_process(origin);
}

pid_t origin_own_pid(struct origin *origin)
{
	if (!origin->own_pid)
		read_status(origin, false);
	return origin->own_pid ? origin->own_pid : origin->pid;
}

int origin_open(struct origin *origin, const char *path)
{
	int fd = viewer_open(&origin->viewer, path);
	if (fd >= 0)
		return fd;
	// It may have changed its root or its mount namespace since.
	hold_root(origin);
	return origin->viewer.root_fd >= 0 ? viewer_open(&origin->viewer, path) : -1;
}
