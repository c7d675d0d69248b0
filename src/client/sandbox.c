#include "client/sandbox.h"

#include <linux/futex.h>
#include <stdatomic.h>

#include "client/own_memory.h"

enum {
	KNOWN_CALLS = 64 * SECCOMP_CALL_WORDS
};

static _Atomic uint64_t forbidden[KNOWN_CALLS / 64];
static atomic_bool has_filter, forbids_futexes, forbids_private_maps;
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

bool sandbox_allows_futexes(void)
{
	return !forbids_futexes;
}

bool sandbox_allows_private_maps(void)
{
	return !forbids_private_maps;
}

static bool allows_futex(const struct sock_fprog *filter, uint64_t operation)
{
	struct seccomp_call call = { SYS_futex, 1 << 1, { [1] = operation } };
	return filter && seccomp_filter_allows_call(filter, &call);
}

static bool allows_map(const struct sock_fprog *filter, uint64_t flags)
{
	struct seccomp_call call = { SYS_mmap,
				     1 << 2 | 1 << 3,
				     { [2] = PROT_READ | PROT_WRITE, [3] = flags } };
	return filter && seccomp_filter_allows_call(filter, &call);
}

static void add_filter(const struct sock_fprog *filter)
{
	for (uint32_t number = 0; number < KNOWN_CALLS; number++) {
		if (!filter || !seccomp_filter_allows(filter, number))
			forbidden[number / 64] |= UINT64_C(1) << number % 64;
	}
	if (!allows_futex(filter, FUTEX_WAIT) || !allows_futex(filter, FUTEX_WAKE) ||
	    !allows_futex(filter, FUTEX_CMP_REQUEUE_PRIVATE))
		forbids_futexes = true;
	if (!allows_map(filter, OWN_MAP_FLAGS) || !allows_map(filter, OWN_MAP_FLAGS | MAP_FIXED))
		forbids_private_maps = true;
	has_filter = true;
}

void sandbox_begin_change(void)
{
	changes++;
}

void sandbox_end_change(bool installed, const struct sock_fprog *filter)
{
	if (installed)
		add_filter(filter);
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
