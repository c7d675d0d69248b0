#include "client/sandbox.h"

#include <stdatomic.h>

#include "base/macros.h"

enum {
	KNOWN_CALLS = 64 * SECCOMP_CALL_WORDS
};

static _Atomic uint64_t forbidden[KNOWN_CALLS / 64];
static atomic_bool has_filter;
static atomic_uint changes; // Under way.

bool sandbox_has_filter(void)
{
	return has_filter || changes;
}

bool sandbox_allows(long number)
{
	return !changes && !(forbidden[number / 64] >> number % 64 & 1);
}

bool sandbox_allows_handshake(void)
{
	static const short calls[] = {
		SYS_socket,  SYS_connect, SYS_getsockopt, SYS_setsockopt,     SYS_sendmsg,
		SYS_recvmsg, SYS_openat,  SYS_read,	  SYS_pread64,	      SYS_close,
		SYS_fstat,   SYS_getpid,  SYS_geteuid,	  SYS_rt_sigprocmask, SYS_prctl,
		SYS_mmap,    SYS_madvise, SYS_futex,	  SYS_readlinkat,
	};
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		if (!sandbox_allows(calls[i]))
			return false;
	}
	return true;
}

void sandbox_begin_change(void)
{
	changes++;
}

void sandbox_end_change(bool installed, const struct sock_fprog *filter)
{
	for (uint32_t number = 0; installed && number < KNOWN_CALLS; number++) {
		if (!filter || !seccomp_filter_allows(filter, number))
			forbidden[number / 64] |= UINT64_C(1) << number % 64;
	}
	if (installed)
		has_filter = true;
	changes--;
}

void sandbox_forbid(const uint64_t calls[SECCOMP_CALL_WORDS])
{
	for (size_t i = 0; i < SECCOMP_CALL_WORDS; i++) {
		forbidden[i] |= calls[i];
		if (calls[i])
			has_filter = true;
	}
}
