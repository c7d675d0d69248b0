#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <linux/filter.h>
#include <linux/seccomp.h>

#include "base/macros.h"
#include "wire/seccomp.h"

#define LOAD(offset) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset)
#define IF_EQUAL(value, otherwise) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, otherwise)
#define RETURN(verdict) BPF_STMT(BPF_RET | BPF_K, verdict)
#define SECOND_ARGUMENT offsetof(struct seccomp_data, args[1])

enum {
	ALLOWED = 1,
	REFUSED,
	TRAPPED,
	ALLOWED_WITH_SEVEN,
	UNLISTED
};

static struct sock_filter rules[] = {
	LOAD(offsetof(struct seccomp_data, nr)),
	IF_EQUAL(ALLOWED, 1),
	RETURN(SECCOMP_RET_ALLOW),
	IF_EQUAL(REFUSED, 1),
	RETURN(SECCOMP_RET_ERRNO | 1),
	IF_EQUAL(TRAPPED, 1),
	RETURN(SECCOMP_RET_TRAP),
	IF_EQUAL(ALLOWED_WITH_SEVEN, 6),
	LOAD(SECOND_ARGUMENT + 4),
	IF_EQUAL(0, 4),
	LOAD(SECOND_ARGUMENT),
	BPF_STMT(BPF_ALU | BPF_AND | BPF_K, 0x7f),
	IF_EQUAL(7, 1),
	RETURN(SECCOMP_RET_ALLOW),
	RETURN(SECCOMP_RET_KILL_PROCESS),
};

static void test_a_call_is_allowed_only_if_no_path_harms(void **state)
{
	(void)state;
	static const struct {
		const char *name;
		struct seccomp_call call;
		bool allowed;
	} cases[] = {
		{ "allowed", { .number = ALLOWED }, true },
		{ "fails with an error", { .number = REFUSED }, true },
		{ "raises SIGSYS", { .number = TRAPPED }, false },
		{ "kills", { .number = UNLISTED }, false },
		{ "argument unknown", { ALLOWED_WITH_SEVEN, 1 << 0, { 7, 7 } }, false },
		{ "right argument", { ALLOWED_WITH_SEVEN, 1 << 1, { 0, 7 } }, true },
		{ "right once masked", { ALLOWED_WITH_SEVEN, 1 << 1, { 0, 0x87 } }, true },
		{ "wrong argument", { ALLOWED_WITH_SEVEN, 1 << 1, { 0, 6 } }, false },
		{ "wrong upper half", { ALLOWED_WITH_SEVEN, 1 << 1, { 0, 4 * GIB + 7 } }, false },
	};
	struct sock_fprog filter = { ARRAY_SIZE(rules), rules };
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		if (seccomp_filter_allows_call(&filter, &cases[i].call) != cases[i].allowed)
			fail_msg("%s", cases[i].name);
	}
}

static void test_a_filter_that_runs_off_its_end_allows_nothing(void **state)
{
	(void)state;
	assert_false(seccomp_filter_allows(&(struct sock_fprog){ 2, rules }, ALLOWED));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_call_is_allowed_only_if_no_path_harms),
		cmocka_unit_test(test_a_filter_that_runs_off_its_end_allows_nothing),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
