/* Every way to start a process, each with an empty environment, which the child must find empty.
 * build:
 * exit: 0
 * expect: in_new_program allocated=1100 live=1100
 * expect: in_copy allocated=30 live=30
 * expect: in_parent allocated=5 live=5
 */
#include "case.h"
#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/syscall.h>

LEAKS(in_new_program, 100) LEAKS(in_copy, 10) LEAKS(in_parent, 5)
static char *arguments[] = { NULL, "empty", NULL }, *nothing[] = { NULL };

static int copy(void *unused) { in_copy(); return 0; }
static int run_program(void *unused) { return execve(arguments[0], arguments, nothing); }
static void *exec_from_thread(void *unused) { _exit(run_program(NULL)); }

int main(int argc, char **argv, char **environment) {
  if (argc > 1) {
    CHECK(strcmp(argv[1], "empty") != 0 || (!environ[0] && !environment[0]));
    in_new_program();
    return 0;
  }
  static char stack[1 << 16];
  char *self = arguments[0] = argv[0], command[4096];
  pid_t child;
  clearenv();
  if (!(child = vfork())) _exit(run_program(NULL));
  await_child(child);
  if (!(child = vfork())) _exit(execl("/no/such/program", "", NULL) + 1);
  await_child(child);
  CHECK(posix_spawn(&child, self, NULL, NULL, arguments, nothing) == 0);
  await_child(child);
  await_child(clone(run_program, stack + sizeof(stack), CLONE_VM | CLONE_VFORK | SIGCHLD, NULL));
  IN_CHILD(execv(self, arguments); CHECK(0));
  IN_CHILD(execlp(self, self, "empty", NULL); CHECK(0));
  IN_CHILD(fexecve(open(self, O_RDONLY), arguments, nothing); CHECK(0));
  IN_CHILD(syscall(SYS_execve, self, arguments, nothing); CHECK(0));
  IN_CHILD(syscall(SYS_execveat, AT_FDCWD, self, arguments, nothing, 0); CHECK(0));
  IN_CHILD(start_thread(exec_from_thread, NULL); pause());
  snprintf(command, sizeof(command), "'%s' from-shell", self);
  CHECK(system(command) == 0 && pclose(popen(command, "r")) == 0 && !environ);

  await_child(clone(copy, stack + sizeof(stack), 0, NULL));
  if (!(child = syscall(SYS_fork))) _exit(copy(NULL));
  await_child(child);
  if (!(child = _Fork())) _exit(copy(NULL));
  await_child(child);
  in_parent();
  return 0;
}
