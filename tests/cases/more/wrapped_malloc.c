/* The executable defines malloc and free, to count calls, and forwards to the next definition or to
 * glibc's other names. Each block counts once.
 * build: -fno-builtin
 * exit: 0
 * expect: keep allocated=1000 live=1000
 * expect: churn allocated=200 live=0
 * expect: copy_text allocated=6 live=6
 */
#include "case.h"

extern void __libc_free(void *);
static int calls;

void *malloc(size_t size) {
  static void *(*next)(size_t);
  if (!next) next = dlsym(RTLD_NEXT, "malloc");
  void *block = next(size);
  calls++;
  return block;
}

void free(void *block) { __libc_free(block); }

LEAKS(keep, 1000) CHURNS(churn, 200)
NOINLINE void copy_text(void) { CHECK(strdup("hello")); }

int main(void) {
  CHECK(dlopen("libm.so.6", RTLD_NOW));
  int before = calls;
  keep();
  churn();
  copy_text();
  return calls - before - 3;
}
