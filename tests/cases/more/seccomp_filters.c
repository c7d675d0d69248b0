/* Children confine themselves to the system calls that they need, on pain of death, and go on
 * allocating from call sites that are new. With futex and mmap they stay profiled; without, they
 * must still be unharmed, and what they had allocated is kept.
 * build:
 * exit: 0
 * expect: with_both allocated=1048576 live=1048576
 * expect: before_filter allocated=120 live=120
 */
#include "case.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define ALLOW(name) \
  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
/* Kills the process for any call but those listed. */
#define ALLOW_ONLY(...) do { \
    struct sock_filter rules[] = { \
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)), \
      ALLOW(exit_group), ALLOW(brk), ALLOW(getrandom), __VA_ARGS__, \
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS) }; \
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0); \
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, \
                &(struct sock_fprog){ sizeof(rules) / sizeof(rules[0]), rules }) == 0); \
  } while (0)

LEAKS(with_both, 1 << 20) LEAKS(before_filter, 30) CHURNS(churn, 100)

static void work(void) {
  for (int i = 0; i < 200000; i++) churn();
  exit(0);
}

static void in_strict_mode(void) {
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) != 0) CHECK(errno == EINVAL); /* Under a filter. */
  churn();
  syscall(SYS_exit, 0);
}

int main(void) {
  IN_CHILD(ALLOW_ONLY(ALLOW(futex), ALLOW(mmap)); with_both(); work());
  IN_CHILD(before_filter(); ALLOW_ONLY(ALLOW(mmap)); work());
  IN_CHILD(before_filter(); ALLOW_ONLY(ALLOW(futex)); work());
  IN_CHILD(before_filter(); ALLOW_ONLY(ALLOW(write)); work());
  IN_CHILD(before_filter(); in_strict_mode());
  return 0;
}
