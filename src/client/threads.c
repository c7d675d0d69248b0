// Also the hooks on prctl() and syscall(), through which programs rename threads, install
// seccomp filters and run other programs.
#include "client/threads.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdarg.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "arch/syscall.h"
#include "arch/syscall_hook.h"
#include "client/sandbox.h"
#include "client/session.h"

// A thread's CPU clock is made from its id, so this takes no system call.
static uint32_t id_of(pthread_t thread)
{
	clockid_t clock;
	return pthread_getcpuclockid(thread, &clock) ? 0 : ~(uint32_t)clock >> 3;
}

// After a raw fork, libc's idea of the id is the parent's.
uint32_t thread_own_id(void)
{
	long tid = sandbox_allows(SYS_gettid) ? RAW_SYSCALL(SYS_gettid) : 0;
	return tid > 0 ? (uint32_t)tid : id_of(pthread_self());
}

void thread_own_name(char name[16])
{
	memset(name, 0, 16);
	if (sandbox_allows(SYS_prctl))
		RAW_SYSCALL(SYS_prctl, PR_GET_NAME, name);
}

void thread_announce_self(struct session *session)
{
	struct record_thread record = { .header.type = RECORD_THREAD };
	record.stack_address = (uint64_t)&record;
	thread_own_name(record.name);
	session_send(session, &record, sizeof(record));
}

static void announce_name(pthread_t thread, const char *name)
{
	struct session *session = client_current_session();
	if (!session)
		return;
	struct record_thread record = { .header = { .type = RECORD_THREAD, .tid = id_of(thread) } };
	memcpy(record.name, name, strnlen(name, sizeof(record.name) - 1));
	if (record.header.tid)
		session_send(session, &record, sizeof(record));
}

EXPORT int pthread_setname_np(pthread_t thread, const char *name)
{
	int failure = CLIENT_NEXT(pthread_setname_np)(thread, name);
	if (!failure)
		announce_name(thread, name);
	return failure;
}

static long install_filter(long number, const long arguments[6], bool strict)
{
	sandbox_begin_change();
	long result = raw_syscall(number, arguments);
	sandbox_end_change(result >= 0, strict ? NULL : (const void *)arguments[2]);
	struct session *session = client_current_session();
	if (session && !sandbox_allows_futexes())
		ring_abandon(&session->ring, CLIENT_CONFINED);
	return result;
}

static long watched_syscall(long number, const long arguments[6])
{
	int operation = (int)arguments[0];
	long result;
	if (number == SYS_prctl && operation == PR_SET_SECCOMP)
		result = install_filter(number, arguments, arguments[1] == SECCOMP_MODE_STRICT);
	else if (number == SYS_seccomp &&
		 (operation == SECCOMP_SET_MODE_STRICT || operation == SECCOMP_SET_MODE_FILTER))
		result = install_filter(number, arguments, operation == SECCOMP_SET_MODE_STRICT);
	else
		result = raw_syscall(number, arguments);

	if (number == SYS_prctl && operation == PR_SET_NAME && result == 0)
		announce_name(pthread_self(), (const char *)arguments[1]);
	return result < 0 ? client_syscall_failed(result) : result;
}

EXPORT int prctl(int option, ...)
{
	long arguments[6] = { option };
	va_list list;
	va_start(list, option);
	for (int i = 1; i < 5; i++)
		arguments[i] = va_arg(list, long);
	va_end(list);
	return (int)watched_syscall(SYS_prctl, arguments);
}

// The calls that the hook on syscall() does not pass straight to the kernel.
long client_watched_syscall(long number, long first, long second, long third, long fourth,
			    long fifth)
{
	if (number == SYS_execve)
		return execve((const char *)first, (char **)second, (char **)third);
	if (number == SYS_execveat)
		return execveat((int)first, (const char *)second, (char **)third, (char **)fourth,
				(int)fifth);
	return watched_syscall(number, (const long[6]){ first, second, third, fourth, fifth });
}

long client_syscall_failed(long result)
{
	errno = (int)-result;
	return -1;
}
