#include "attach/inject.h"

#include "attach/refusals.h"
#include "base/file.h"
#include "base/proc.h"
#include "image/viewer.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_LIBRARY_BYTES (64 * MIB)

// The thread gets memory to work in, since its own stack may be a coroutine's and nearly full.
struct scratch {
	uint8_t stack[256 << 10];
	char library_name[sizeof(WIRE_ATTACH_LIBRARY)];
	struct wire_attach message;
};

struct visit {
	struct injection *injection;
	struct tracee *tracee;
	uint64_t scratch;
	bool has_library, has_socket;
	int errnum; // Of the last system call that failed, on either side.
};

#define IN_SCRATCH(visit, member) ((visit)->scratch + offsetof(struct scratch, member))

// Programs that the process runs later can preload the library only if they can open that very
// file.
static bool can_preload(const struct target *target, const char *library)
{
	CLEANUP(drop_fd) int root = proc_open(target->pid, "root", O_PATH | O_DIRECTORY);
	struct image_viewer viewer = { target->uid, target->gid, root };
	CLEANUP(drop_fd) int fd = root < 0 ? -1 : viewer_open(&viewer, library);
	struct stat theirs, ours;
	return fd >= 0 && !fstat(fd, &theirs) && !stat(library, &ours) &&
	       theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino && library[0] == '/' &&
	       !strpbrk(library, " :") && strlen(library) < WIRE_ATTACH_PATH_BYTES;
}

static int take_descriptor(int pidfd, int theirs)
{
	return (int)syscall(SYS_pidfd_getfd, pidfd, theirs, 0);
}

// For where pidfd_getfd() is forbidden, as in Docker by default. It needs a shared network
// namespace.
static int listen_for_client(struct injection *injection)
{
	int fd = injection->listener =
		socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	// Binding to no name picks an abstract one.
	struct sockaddr_un name = { .sun_family = AF_UNIX };
	socklen_t size = sizeof(name);
	if (fd < 0 || bind(fd, (struct sockaddr *)&name, sizeof(name.sun_family)) ||
	    listen(fd, SOMAXCONN) || getsockname(fd, (struct sockaddr *)&name, &size))
		return errno;
	snprintf(injection->message.address, WIRE_ADDRESS_BYTES, "@%.16s", name.sun_path + 1);
	return 0;
}

struct error *injection_init(struct injection *injection, const struct attach_request *request,
			     struct target *target)
{
	*injection = (struct injection){
		.request = request,
		.target = target,
		.message = { .magic = WIRE_MAGIC, .version = WIRE_VERSION, .result = EINPROGRESS },
		.pidfd = proc_open_pidfd(target->pid),
		.listener = -1,
	};
	int errnum = file_read(request->library, MAX_LIBRARY_BYTES, &injection->library);
	if (errnum || injection->library.size < sizeof(Elf64_Ehdr))
		return error_from_errno(errnum ? errnum : ENOEXEC, "cannot read %s",
					request->library);
	if (can_preload(target, request->library))
		snprintf(injection->message.preload_path, WIRE_ATTACH_PATH_BYTES, "%s",
			 request->library);
	if (injection->pidfd >= 0 && take_descriptor(injection->pidfd, -1) < 0 && errno == EBADF)
		return NULL;
	drop_fd(&injection->pidfd);
	errnum = listen_for_client(injection);
	return errnum ? error_from_errno(errnum, "cannot make a socket") : NULL;
}

void injection_deinit(struct injection *injection)
{
	buf_deinit(&injection->library);
	drop_fd(&injection->pidfd);
	drop_fd(&injection->listener);
}

static struct error *call_failed(int errnum)
{
	struct error *err = NULL;
	if (errnum == ESRCH)
		err = error_create("the thread that cairn had borrowed ended");
	else if (errnum == EDEADLK)
		err = error_hint(
			error_create("it is stopped while another thread holds a lock in libc"),
			"let it go on with kill -CONT, and try again");
	else if (errnum == ETIMEDOUT)
		err = error_hint(error_create("the thread that cairn had borrowed is waiting for a "
					      "lock; it will go back to its work when it gets it"),
				 "try again later");
	else
		return error_from_errno(errnum, "cannot run code in it");
	err->errnum = errnum == ESRCH ? EAGAIN : errnum;
	return err;
}

// For a system call that failed in the process.
static struct error *not_possible(int errnum, const char *what)
{
	struct error *err = error_from_errno(errnum, "%s", what);
	if (errnum == EMFILE)
		return error_hint(err,
				  "raise its limit on open files: prlimit --pid PID --nofile=N");
	if (errnum == ENOMEM)
		return error_hint(err, "raise its limit on memory: prlimit --pid PID --as=BYTES");
	return refusal_suggest_startup(err);
}

static bool has_failed(struct visit *visit, const struct system_call *call)
{
	bool failed = call->result < 0 && call->result > -4096;
	if (failed)
		visit->errnum = (int)-call->result;
	return failed;
}

static int note_scratch(void *context, const struct system_call *call)
{
	struct visit *visit = context;
	if (call->number == SYS_mmap && !has_failed(visit, call))
		visit->scratch = (uint64_t)call->result;
	return 0;
}

static struct error *map_scratch(struct visit *visit)
{
	struct remote_call call = {
		.function = visit->injection->target->mmap,
		.arguments = { 0, sizeof(struct scratch), PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS, UINT64_MAX, 0 },
		.after_system_call = note_scratch,
		.context = visit,
	};
	int errnum = tracee_call(visit->tracee, &call);
	if (errnum)
		return call_failed(errnum);
	return visit->scratch ? NULL : not_possible(visit->errnum, "cannot map memory in it");
}

static bool replace_open(void *context, struct system_call *call)
{
	struct visit *visit = context;
	char path[sizeof(WIRE_ATTACH_LIBRARY)];
	if (call->number != SYS_openat ||
	    tracee_read(visit->tracee, call->arguments[1], path, sizeof(path)) ||
	    memcmp(path, WIRE_ATTACH_LIBRARY, sizeof(path)) != 0)
		return false;
	call->number = SYS_memfd_create;
	call->arguments[0] = call->arguments[1] + (uint64_t)(path_base_name(path) - path);
	call->arguments[1] = MFD_CLOEXEC;
	return true;
}

// The header goes last, so that the loader rejects a file that cairn did not live to finish.
static int fill_library(const struct visit *visit, long theirs)
{
	char name[32];
	snprintf(name, sizeof(name), "fd/%ld", theirs);
	CLEANUP(drop_fd) int fd = proc_open(visit->tracee->tid, name, O_WRONLY);
	const struct buf *library = &visit->injection->library;
	if (fd < 0 || lseek(fd, SELFMAG, SEEK_SET) < 0)
		return errno;
	int errnum = fd_write_all(fd, library->data + SELFMAG, library->size - SELFMAG);
	return errnum || pwrite(fd, library->data, SELFMAG, 0) == SELFMAG ? errnum : errno;
}

static int supply_library(void *context, const struct system_call *call)
{
	struct visit *visit = context;
	if (call->number != SYS_memfd_create || has_failed(visit, call))
		return 0;
	visit->errnum = fill_library(visit, call->result);
	visit->has_library = !visit->errnum;
	return 0;
}

// Asking also keeps the program from finding the message.
static struct error *explain_failed_load(struct visit *visit)
{
	struct remote_call call = { .function = visit->injection->target->dlerror,
				    .stack_top = IN_SCRATCH(visit, library_name) };
	uint64_t message = 0;
	char text[256] = "";
	if (call.function && !tracee_call_for_result(visit->tracee, &call, &message) && message)
		(void)tracee_read(visit->tracee, message, text, sizeof(text) - 1);
	if (!visit->has_library && visit->errnum)
		return not_possible(visit->errnum, "cannot give it the client library");
	const char *prefix = WIRE_ATTACH_LIBRARY ": ";
	const char *reason = strncmp(text, prefix, strlen(prefix)) ? text : text + strlen(prefix);
	return refusal_suggest_startup(error_create("its loader refused the client library: %s",
						    *reason ? reason : "no reason given"));
}

static struct error *load_client(struct visit *visit)
{
	struct target *target = visit->injection->target;
	// As late as can be: a constructor in another thread might wait for a lock that this one
	// holds.
	if (target_loader_is_busy(target))
		return error_from_errno(EAGAIN, "it keeps loading libraries");
	struct remote_call call = {
		.function = target->dlopen,
		.arguments = { IN_SCRATCH(visit, library_name), RTLD_NOW | RTLD_LOCAL },
		.stack_top = IN_SCRATCH(visit, library_name),
		.before_system_call = replace_open,
		.after_system_call = supply_library,
		.context = visit,
	};
	int errnum = tracee_write(visit->tracee, call.arguments[0], WIRE_ATTACH_LIBRARY,
				  sizeof(WIRE_ATTACH_LIBRARY));
	errnum = errnum ? errnum : tracee_call(visit->tracee, &call);
	if (errnum)
		return call_failed(errnum);
	target_find_client(target);
	return target->client_entry ? NULL : explain_failed_load(visit);
}

// Anyone can connect to an abstract address.
static int accept_client(const struct injection *injection)
{
	for (;;) {
		CLEANUP(drop_fd) int fd = accept4(injection->listener, NULL, NULL, SOCK_CLOEXEC);
		struct ucred peer = { 0 };
		socklen_t size = sizeof(peer);
		if (fd < 0 || (!getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) &&
			       peer.pid == injection->target->pid))
			return take_fd(&fd);
	}
}

static int take_socket(void *context, const struct system_call *call)
{
	struct visit *visit = context;
	const struct injection *injection = visit->injection;
	long expected = injection->pidfd >= 0 ? SYS_socketpair : SYS_connect;
	if (visit->has_socket || call->number != expected || call->result)
		return 0;
	int pair[2] = { -1, -1 };
	if (injection->pidfd >= 0)
		(void)tracee_read(visit->tracee, call->arguments[3], pair, sizeof(pair));
	int fd = injection->pidfd >= 0 ? take_descriptor(injection->pidfd, pair[1])
				       : accept_client(injection);
	if (fd < 0) {
		visit->errnum = errno;
		return 0;
	}
	visit->has_socket = true;
	const struct target *target = injection->target;
	injection->request->adopt(injection->request->context, fd, target->pid, target->uid,
				  target->gid);
	return 0;
}

static struct error *explain_result(const struct visit *visit, int result)
{
	// An engine that turns a client away has given its reason itself.
	if (!result || (result == ECONNREFUSED && visit->has_socket))
		return NULL;
	if (result == EBUSY)
		return error_from_errno(EAGAIN, "its client is busy");
	if (result == EPROTONOSUPPORT)
		return error_hint(error_create("it holds the client of another version of cairn"),
				  "use that version, or restart the program");
	return not_possible(!visit->has_socket && visit->errnum ? visit->errnum : result,
			    "its client cannot reach cairn");
}

static struct error *enter_client(struct visit *visit)
{
	struct remote_call call = {
		.function = visit->injection->target->client_entry,
		.arguments = { IN_SCRATCH(visit, message) },
		.stack_top = IN_SCRATCH(visit, library_name),
		.after_system_call = take_socket,
		.context = visit,
	};
	int32_t result = 0;
	visit->errnum = 0;
	int errnum = tracee_write(visit->tracee, call.arguments[0], &visit->injection->message,
				  sizeof(struct wire_attach));
	errnum = errnum ? errnum : tracee_call(visit->tracee, &call);
	errnum = errnum ? errnum
			: tracee_read(visit->tracee, IN_SCRATCH(visit, message.result), &result,
				      sizeof(result));
	return errnum ? call_failed(errnum) : explain_result(visit, result);
}

// What the calls would overwrite in the thread's own storage. An address is 0 if it is not known.
struct thread_errors {
	uint64_t errno_address, dlerror_address;
	int own_errno;
	uint64_t own_dlerror;
};

static struct thread_errors set_errors_aside(const struct target *target,
					     const struct tracee *tracee)
{
	struct thread_errors errors = { 0 };
	uint64_t offset = 0;
	if (tracee_read(tracee, target->errno_offset_place, &offset, sizeof(offset)))
		return errors;
	uint64_t address = user_regs_thread_pointer(&tracee->own.regs) + offset;
	if (tracee_read(tracee, address, &errors.own_errno, sizeof(errors.own_errno)))
		return errors;
	errors.errno_address = address;
	// dlopen() would free the message.
	address += (uint64_t)target->errno_to_dlerror;
	if (target->errno_to_dlerror &&
	    !tracee_read(tracee, address, &errors.own_dlerror, sizeof(errors.own_dlerror)) &&
	    errors.own_dlerror &&
	    !tracee_write(tracee, address, &(uint64_t){ 0 }, sizeof(uint64_t)))
		errors.dlerror_address = address;
	return errors;
}

static void put_errors_back(const struct tracee *tracee, const struct thread_errors *errors)
{
	if (errors->errno_address)
		(void)tracee_write(tracee, errors->errno_address, &errors->own_errno,
				   sizeof(errors->own_errno));
	if (errors->dlerror_address)
		(void)tracee_write(tracee, errors->dlerror_address, &errors->own_dlerror,
				   sizeof(errors->own_dlerror));
}

struct error *injection_run(struct injection *injection, struct tracee *tracee)
{
	struct target *target = injection->target;
	struct thread_errors errors = set_errors_aside(target, tracee);
	struct visit visit = { injection, tracee, .scratch = 0 };
	struct error *err = map_scratch(&visit);
	if (!err && !target->client_entry)
		err = load_client(&visit);
	if (!err)
		err = enter_client(&visit);
	if (tracee->is_lost)
		return err;
	struct remote_call unmap = { .function = target->munmap,
				     .arguments = { visit.scratch, sizeof(struct scratch) } };
	if (visit.scratch)
		(void)tracee_call(tracee, &unmap);
	put_errors_back(tracee, &errors);
	return err;
}
