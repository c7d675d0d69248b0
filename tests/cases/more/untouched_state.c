/* What a program can see of itself is as it would be alone: one thread, no children, no further
 * descriptors, no signal blocked or caught, clean floating-point flags, and sleeps that run out.
 * build: -lm
 * exit: 0
 * expect: work allocated=4000000 live=0
 */
#include "case.h"
#include <fcntl.h>
#include <fenv.h>
#include <sys/single_threaded.h>
#include <sys/stat.h>

CHURNS(work, 2000)

static void check(void) {
  errno = EDOM;
  for (int i = 0; i < 1000; i++) work();
  CHECK(errno == EDOM && !fetestexcept(FE_ALL_EXCEPT));
  struct stat tasks;
  CHECK(__libc_single_threaded && stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink == 3);
  CHECK(wait(NULL) == -1 && errno == ECHILD);
  for (int fd = 3; fd < 1024; fd++) CHECK(fcntl(fd, F_GETFD) == -1);
  sigset_t blocked;
  CHECK(sigprocmask(SIG_BLOCK, NULL, &blocked) == 0 && sigisemptyset(&blocked));
  for (int number = 1; number < NSIG; number++) {
    struct sigaction action = { 0 };
    sigaction(number, NULL, &action);
    CHECK(action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN);
  }
  CHECK(usleep(20000) == 0);
}

int main(void) {
  CHECK(errno == 0);
  feenableexcept(FE_ALL_EXCEPT);
  check();
  IN_CHILD(check());
  return 0;
}
