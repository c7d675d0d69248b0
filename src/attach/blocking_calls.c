#include "attach/blocking_calls.h"

#include <limits.h>
#include <sys/socket.h>
#include <sys/syscall.h>

// The kernel restarts these by itself, with what is left of their time.
static bool resumes(long number)
{
	switch (number) {
	case SYS_clock_nanosleep:
	case SYS_fcntl:
	case SYS_flock:
	case SYS_futex:
	case SYS_futex_waitv:
	case SYS_mq_timedreceive:
	case SYS_mq_timedsend:
	case SYS_msgrcv:
	case SYS_msgsnd:
	case SYS_nanosleep:
	case SYS_open:
	case SYS_openat:
	case SYS_pause:
	case SYS_poll:
	case SYS_ppoll:
	case SYS_pselect6:
	case SYS_restart_syscall:
	case SYS_rt_sigsuspend:
	case SYS_select:
	case SYS_wait4:
	case SYS_waitid:
		return true;
	default:
		return false;
	}
}

bool blocking_call_may_repeat(const struct system_call *call)
{
	// signal(7) lists most of these. Those on sockets fail only if the socket has a timeout.
	switch (call->number) {
	case SYS_accept:
	case SYS_accept4:
	case SYS_connect:
	case SYS_epoll_pwait:
	case SYS_epoll_pwait2:
	case SYS_epoll_wait:
	case SYS_io_getevents:
	case SYS_io_uring_enter:
	case SYS_read:
	case SYS_readv:
	case SYS_recvfrom:
	case SYS_recvmmsg:
	case SYS_recvmsg:
	case SYS_rt_sigtimedwait:
	case SYS_semop:
	case SYS_semtimedop:
	case SYS_sendfile:
	case SYS_sendmmsg:
	case SYS_sendmsg:
	case SYS_sendto:
	case SYS_write:
	case SYS_writev:
		return true;
	default:
		return false;
	}
}

static enum interruption harmful_if(bool may_be_partial)
{
	return may_be_partial ? INTERRUPTION_HARMFUL : INTERRUPTION_UNSEEN;
}

static enum interruption restarts_if(bool has_timeout)
{
	return has_timeout ? INTERRUPTION_RESTARTS_WAIT : INTERRUPTION_UNSEEN;
}

enum interruption blocking_call_interruption(const struct system_call *call)
{
	const uint64_t *arguments = call->arguments;
	switch (call->number) {
	case SYS_write:
	case SYS_sendto:
		return harmful_if(arguments[2] > PIPE_BUF);
	case SYS_recvfrom:
		return harmful_if(arguments[3] & MSG_WAITALL);
	case SYS_recvmsg:
		return harmful_if(arguments[2] & MSG_WAITALL);
	case SYS_recvmmsg:
	case SYS_sendfile:
	case SYS_sendmmsg:
	case SYS_sendmsg:
	case SYS_writev:
		return INTERRUPTION_HARMFUL;
	case SYS_epoll_pwait:
	case SYS_epoll_wait:
		return restarts_if((int)arguments[3] > 0);
	case SYS_epoll_pwait2:
	case SYS_semtimedop:
		return restarts_if(arguments[3]);
	case SYS_rt_sigtimedwait:
		return restarts_if(arguments[2]);
	case SYS_io_getevents:
	case SYS_io_uring_enter:
		return INTERRUPTION_RESTARTS_WAIT;
	default:
		return harmful_if(!resumes(call->number) && !blocking_call_may_repeat(call));
	}
}
