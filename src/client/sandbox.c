#include "client/sandbox.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdatomic.h>

#include "arch/syscall.h"
#include "base/macros.h"

enum {
	KNOWN_CALLS = 512,
	MAX_STEPS = 20000,
	MAX_FORKS = 32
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

// A run of a filter on a call of which only the number is known.
struct path {
	uint32_t next; // Instruction.
	uint32_t value;
	bool known; // Whether `value`, the accumulator, is.
};

static bool is_harmless(uint32_t verdict)
{
	uint32_t action = verdict & SECCOMP_RET_ACTION_FULL;
	return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG ||
	       action == SECCOMP_RET_ERRNO;
}

static bool jump_is_taken(const struct sock_filter *step, uint32_t value)
{
	switch (BPF_OP(step->code)) {
	case BPF_JEQ:
		return value == step->k;
	case BPF_JGT:
		return value > step->k;
	case BPF_JGE:
		return value >= step->k;
	default:
		return value & step->k;
	}
}

static void compute(struct path *path, const struct sock_filter *step, uint32_t number)
{
	if (step->code == (BPF_LD | BPF_W | BPF_ABS)) {
		bool is_number = step->k == offsetof(struct seccomp_data, nr);
		path->known = is_number || step->k == offsetof(struct seccomp_data, arch);
		path->value = is_number ? number : SYSCALL_AUDIT_ARCH;
	} else if (step->code == (BPF_ALU | BPF_AND | BPF_K)) {
		path->value &= step->k;
	} else {
		path->known = false;
	}
}

// Follows both ways at a jump that depends on the arguments. In doubt the answer is no.
static bool filter_allows(const struct sock_fprog *filter, uint32_t number)
{
	struct path paths[MAX_FORKS] = { { 0 } };
	size_t count = 1;
	for (int steps = 0; count && steps < MAX_STEPS; steps++) {
		struct path *path = &paths[count - 1];
		if (path->next >= filter->len)
			return false;
		const struct sock_filter *step = &filter->filter[path->next++];
		if (BPF_CLASS(step->code) == BPF_RET) {
			if (BPF_RVAL(step->code) != BPF_K || !is_harmless(step->k))
				return false;
			count--;
		} else if (BPF_CLASS(step->code) != BPF_JMP) {
			compute(path, step, number);
		} else if (BPF_OP(step->code) == BPF_JA) {
			path->next += step->k;
		} else if (path->known && BPF_SRC(step->code) == BPF_K) {
			path->next += jump_is_taken(step, path->value) ? step->jt : step->jf;
		} else if (count < MAX_FORKS) {
			paths[count] = *path;
			paths[count++].next += step->jt;
			path->next += step->jf;
		} else {
			return false;
		}
	}
	return !count;
}

void sandbox_begin_change(void)
{
	changes++;
}

void sandbox_end_change(bool installed, const struct sock_fprog *filter)
{
	for (uint32_t number = 0; installed && number < KNOWN_CALLS; number++) {
		if (!filter || !filter_allows(filter, number))
			forbidden[number / 64] |= UINT64_C(1) << number % 64;
	}
	if (installed)
		has_filter = true;
	changes--;
}
