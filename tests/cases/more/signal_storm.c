/* A fast timer interrupts the hooks at every point. Its handler maps memory and now and then forks;
 * the child returns into the interrupted hook, and must not finish its parent's record.
 * build:
 * exit: 0
 * expect: interrupted_work allocated=19200000 live=0
 * expect: in_child allocated=2000 live=2000
 */
#include "case.h"
#include <sys/time.h>

CHURNS(interrupted_work, 64) CHURNS(forked_work, 32) LEAKS(in_child, 100)
static volatile sig_atomic_t forks_left, is_child;

static void on_timer(int number) {
  int saved = errno;
  munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
  if (forks_left) {
    forks_left--;
    pid_t child = _Fork();
    if (child) await_child(child);
    else is_child = 1;
  }
  errno = saved;
}

int main(void) {
  signal(SIGALRM, on_timer);
  CHECK(setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 200 }, { 0, 200 } }, NULL) == 0);
  for (int i = 0; i < 300000; i++) interrupted_work();
  CHECK(setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL) == 0);
  for (int i = 0; i < 20; i++) {
    forks_left = 1;
    ualarm(300, 0);
    while (forks_left) forked_work();
    if (is_child) {
      in_child();
      _exit(0);
    }
  }
  return 0;
}
