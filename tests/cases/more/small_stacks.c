/* Allocates, forks and spawns from the smallest thread stack that there is, and allocates with all
 * but 2 KiB of it used. The first allocation of a thread and of a call site cost the most stack.
 * build: -Wl,-z,now
 * exit: 0
 * expect: nearly_full allocated=300 live=300
 * expect: in_child allocated=40 live=40
 */
#include "case.h"
#include <alloca.h>
#include <limits.h>
#include <spawn.h>

LEAKS(leak, 300) LEAKS(in_child, 40)
static char *stack_end;

NOINLINE void nearly_full(void) {
  char here;
  *(volatile char *)alloca(&here - stack_end - 2048) = 0;
  leak();
  NO_TAIL_CALL();
}

static void *run(void *unused) {
  nearly_full();
  IN_CHILD(in_child());
  pid_t child;
  CHECK(posix_spawnp(&child, "true", NULL, NULL, (char *[]){ "true", NULL }, (char *[]){ NULL }) == 0);
  await_child(child);
  CHECK(system("true") == 0);
  return NULL;
}

int main(void) {
  size_t size = PTHREAD_STACK_MIN;
  char *memory = mmap(NULL, 4096 + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(mprotect(memory, 4096, PROT_NONE) == 0);
  stack_end = memory + 4096;
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  CHECK(pthread_attr_setstack(&attributes, stack_end, size) == 0);
  CHECK(pthread_create(&thread, &attributes, run, NULL) == 0);
  return pthread_join(thread, NULL);
}
