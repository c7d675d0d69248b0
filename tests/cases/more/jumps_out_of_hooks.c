/* A fast timer's handler jumps out of the hooks, at any point and hundreds of times. It leaves the
 * allocator itself alone, which would not survive that.
 * build:
 * exit: 0
 * expect: after_jumps allocated=3000000 live=0
 */
#include "case.h"
#include <setjmp.h>
#include <sys/time.h>

CHURNS(interrupted_work, 64) CHURNS(after_jumps, 10)
static sigjmp_buf way_out;
static struct dl_find_object hooks;
static volatile sig_atomic_t ticks;

static void on_timer(int number, siginfo_t *info, void *context) {
  void *pc = (void *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
  ticks++;
  if (pc >= hooks.dlfo_map_start && pc < hooks.dlfo_map_end) siglongjmp(way_out, 1);
}

int main(void) {
  struct dl_find_object libc;
  CHECK(_dl_find_object(malloc, &hooks) == 0 && _dl_find_object(getpid, &libc) == 0);
  if (hooks.dlfo_map_start == libc.dlfo_map_start) return 0;
  interrupted_work();
  CHECK(sigaction(SIGALRM, &(struct sigaction){ .sa_sigaction = on_timer, .sa_flags = SA_SIGINFO }, NULL) == 0);
  if (!sigsetjmp(way_out, 1))
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 200 }, { 0, 200 } }, NULL) == 0);
  while (ticks < 4000) interrupted_work();
  signal(SIGALRM, SIG_IGN);
  for (int i = 0; i < 300000; i++) after_jumps();
  return 0;
}
