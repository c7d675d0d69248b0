/* Children die of a stack overflow with the allocator on top, of a double free and of quick_exit;
 * the parent of a null pointer. What each had allocated is kept.
 * build: -w
 * exit: 139
 * expect: before_the_end allocated=4000 live=4000
 */
#include "case.h"
#include <sys/resource.h>

LEAKS(before_the_end, 1000) CHURNS(churn, 10)
NOINLINE void overflow(void) { volatile char pad[200]; pad[0] = 0; churn(); overflow(); pad[1] = 0; }
static void free_twice(void) { void *volatile block = malloc(10); close(2); free(block); free(block); }
static void leave_quickly(void) { quick_exit(0); }

static void dies_of(int number, void (*end)(void)) {
  int status;
  if (!fork()) {
    before_the_end();
    end();
  }
  CHECK(wait(&status) > 0 && WTERMSIG(status) == number);
}

int main(void) {
  setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
  setrlimit(RLIMIT_STACK, &(struct rlimit){ 1 << 18, 1 << 18 });
  dies_of(SIGSEGV, overflow);
  dies_of(SIGABRT, free_twice);
  dies_of(0, leave_quickly);
  before_the_end();
  return *(volatile int *)0;
}
