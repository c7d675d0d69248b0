// Blocks its only thread in the system call that argument 1 names, and checks what that returns. A
// child ends the wait when a line of input comes. A second argument is a timeout in milliseconds,
// which is then all that ends the wait, and the time that it took is printed.
#define _GNU_SOURCE
#include "program.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

static const char *kind;
static int timeout_ms = 1000000, ends[2], listener, poller, semaphores, lock;
static char bytes[1 << 20], path[64];
static struct sockaddr_un address = { .sun_family = AF_UNIX };
static sem_t *semaphore;
static sigset_t none, wake;
static pid_t parent;

static int is(const char *name)
{
	return !strcmp(kind, name);
}

static void ignore(int number)
{
}

static void block_in_handler(int number)
{
	if (read(ends[0], bytes, 1) != 1)
		_exit(1);
}

static void prepare(void)
{
	parent = getpid();
	snprintf(path, sizeof(path), "%s.%d", kind, parent);
	signal(SIGUSR1, ignore);
	sigaddset(&wake, SIGUSR1);
	if (is("sigsuspend") || is("sigtimedwait"))
		sigprocmask(SIG_BLOCK, &wake, NULL);
	CHECK(!(is("read") || strstr(kind, "write") ? pipe(ends)
						    : socketpair(AF_UNIX, SOCK_STREAM, 0, ends)));
	if (is("recv-timeout"))
		CHECK(!setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ 1000 },
				  sizeof(struct timeval)));
	if (is("write"))
		CHECK(write(ends[1], bytes, fcntl(ends[1], F_GETPIPE_SZ)) > 0);
	if (is("open"))
		CHECK(!mkfifo(path, 0600));
	if (is("flock"))
		CHECK(!flock(lock = open(path, O_RDONLY | O_CREAT, 0600), LOCK_EX));
	if (is("semop"))
		CHECK((semaphores = semget(IPC_PRIVATE, 1, 0600)) >= 0);
	if (is("accept")) {
		strcpy(address.sun_path, path);
		listener = socket(AF_UNIX, SOCK_STREAM, 0);
		CHECK(!bind(listener, (void *)&address, sizeof(address)) && !listen(listener, 1));
	}
	poller = epoll_create1(0);
	CHECK(!epoll_ctl(poller, EPOLL_CTL_ADD, ends[0], &(struct epoll_event){ EPOLLIN }));
	semaphore = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	CHECK(!sem_init(semaphore, 1, 0));
}

static void release(void)
{
	if (strstr(kind, "sig") || is("pause"))
		kill(parent, SIGUSR1);
	else if (strstr(kind, "write"))
		for (close(ends[1]); read(ends[0], bytes, sizeof(bytes)) > 0;)
			continue;
	else if (is("open"))
		CHECK(open(path, O_WRONLY) >= 0);
	else if (is("flock"))
		CHECK(!flock(lock, LOCK_UN));
	else if (is("semop"))
		CHECK(!semop(semaphores, &(struct sembuf){ .sem_op = 1 }, 1));
	else if (is("accept"))
		CHECK(!connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&address, sizeof(address)));
	else
		CHECK(write(ends[1], "x", 1) == 1 && !sem_post(semaphore));
}

static int block_until_released(void)
{
	if (is("read"))
		return read(ends[0], bytes, 1) == 1;
	if (is("handler"))
		return signal(SIGUSR2, block_in_handler) != SIG_ERR && !raise(SIGUSR2);
	if (is("fgetc"))
		return fgetc(fdopen(ends[0], "r")) == 'x';
	if (is("recv") || is("recv-timeout"))
		return recv(ends[0], bytes, 1, 0) == 1;
	if (is("write"))
		return write(ends[1], bytes, 100) == 100;
	if (is("long-write"))
		return write(ends[1], bytes, sizeof(bytes)) == sizeof(bytes);
	if (is("accept"))
		return accept(listener, NULL, NULL) >= 0;
	if (is("open"))
		return open(path, O_RDONLY) >= 0;
	if (is("flock"))
		return !flock(open(path, O_RDONLY), LOCK_EX);
	if (is("semop"))
		return !semop(semaphores, &(struct sembuf){ .sem_op = -1 }, 1) &&
		       !semctl(semaphores, 0, IPC_RMID);
	if (is("sem_wait"))
		return !sem_wait(semaphore);
	if (is("wait"))
		return wait(NULL) > 0;
	if (is("pause"))
		return pause() < 0;
	CHECK(is("sigsuspend"));
	sigset_t after;
	return sigsuspend(&none) < 0 && !sigprocmask(SIG_BLOCK, NULL, &after) &&
	       sigismember(&after, SIGUSR1);
}

// Returns how many descriptors are ready, 0 after the timeout, or -1.
static int block(void)
{
	struct timespec time = { timeout_ms / 1000, timeout_ms % 1000 * 1000000L };
	struct pollfd watched = { ends[0], POLLIN };
	struct epoll_event event;
	fd_set set = { 0 };
	FD_SET(ends[0], &set);
	if (is("poll"))
		return poll(&watched, 1, timeout_ms);
	if (is("ppoll"))
		return ppoll(&watched, 1, &time, &none);
	if (is("select"))
		return select(ends[0] + 1, &set, NULL, NULL,
			      &(struct timeval){ time.tv_sec, time.tv_nsec / 1000 });
	if (is("epoll_wait"))
		return epoll_wait(poller, &event, 1, timeout_ms);
	if (is("epoll_pwait"))
		return epoll_pwait(poller, &event, 1, timeout_ms, &none);
	if (is("epoll_pwait2"))
		return epoll_pwait2(poller, &event, 1, &time, &none);
	if (is("sigtimedwait"))
		return sigtimedwait(&wake, NULL, &time) == SIGUSR1 ? 1 : errno == EAGAIN ? 0 : -1;
	if (is("usleep"))
		return usleep(timeout_ms * 1000);
	if (is("nanosleep"))
		return nanosleep(&time, NULL);
	if (is("futex"))
		return syscall(SYS_futex, &(int){ 0 }, FUTEX_WAIT_PRIVATE, 0, &time) < 0 &&
				       errno == ETIMEDOUT
			       ? 0
			       : -1;
	return block_until_released() ? 1 : -1;
}

static long now_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

NOINLINE static void leak_afterwards(void)
{
	KEEP(malloc(1 << 20));
}

int main(int argc, char **argv)
{
	kind = argv[1];
	prepare();
	if (argc > 2) {
		timeout_ms = atoi(argv[2]);
	} else if (!fork()) {
		await_line();
		release();
		return 0;
	}
	dprintf(STDOUT_FILENO, "ready %d\n", parent);
	long start = now_ms();
	CHECK(block() == (argc > 2 ? 0 : 1));
	leak_afterwards();
	dprintf(STDOUT_FILENO, "%ld\n", now_ms() - start);
	if (argc > 2)
		await_line();
	return 0;
}
