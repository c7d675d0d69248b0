#include "wire/seccomp.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>

#include "arch/syscall.h"
#include "base/macros.h"

enum {
	MAX_STEPS = 20000,
	MAX_FORKS = 32
};

// A run of a filter on a call of which only parts are known.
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

static void load(struct path *path, uint32_t offset, const struct seccomp_call *call)
{
	uint32_t within = offset - (uint32_t)offsetof(struct seccomp_data, args),
		 index = within / 8;
	if (index < ARRAY_SIZE(call->arguments)) {
		path->known = call->known >> index & 1;
		path->value = (uint32_t)(call->arguments[index] >> within % 8 * 8);
		return;
	}
	bool is_number = offset == offsetof(struct seccomp_data, nr);
	path->known = is_number || offset == offsetof(struct seccomp_data, arch);
	path->value = is_number ? call->number : SYSCALL_AUDIT_ARCH;
}

static void compute(struct path *path, const struct sock_filter *step,
		    const struct seccomp_call *call)
{
	if (step->code == (BPF_LD | BPF_W | BPF_ABS)) {
		load(path, step->k, call);
	} else if (step->code == (BPF_ALU | BPF_AND | BPF_K)) {
		path->value &= step->k;
	} else {
		path->known = false;
	}
}

// Follows both ways at a jump that depends on something unknown. In doubt the answer is no.
bool seccomp_filter_allows_call(const struct sock_fprog *filter, const struct seccomp_call *call)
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
			compute(path, step, call);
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

bool seccomp_filter_allows(const struct sock_fprog *filter, uint32_t number)
{
	return seccomp_filter_allows_call(filter, &(struct seccomp_call){ .number = number });
}
