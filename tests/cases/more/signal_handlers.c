/* Allocates in handlers: on the thread's stack, nested, on an alternate stack with little room,
 * after a fault at a function's first instruction, and in handlers that jump out.
 * build:
 * exit: 0
 * expect: raise_plain allocated=300 live=300
 * expect: raise_on_small_stack allocated=1000 live=1000
 * expect: fault_at_entry allocated=50000 live=50000
 * expect: after_jumps allocated=7 live=7
 */
#include "case.h"
#include <setjmp.h>
#include <sys/auxv.h>

LEAKS(in_outer, 100) LEAKS(in_inner, 200) LEAKS(on_small_stack, 1000)
LEAKS(in_fault, 500) LEAKS(after_jumps, 7)
static sigjmp_buf way_out;

static void outer(int number) { in_outer(); raise(SIGUSR2); NO_TAIL_CALL(); }
static void inner(int number) { in_inner(); NO_TAIL_CALL(); }
static void small(int number) { on_small_stack(); NO_TAIL_CALL(); }
static void fault(int number) { in_fault(); siglongjmp(way_out, 1); }

NOINLINE void raise_plain(void) { CHECK(raise(SIGUSR1) == 0); }
NOINLINE void raise_on_small_stack(void) { CHECK(raise(SIGURG) == 0); }
NOINLINE int fault_at_entry(volatile int *nowhere) { return *nowhere; }

int main(void) {
  signal(SIGUSR1, outer);
  signal(SIGUSR2, inner);
  raise_plain();

  /* What the kernel's frame takes, and 2 KiB. */
  char *memory = mmap(NULL, 1 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(mprotect(memory, 4096, PROT_NONE) == 0);
  size_t frame = getauxval(AT_MINSIGSTKSZ) ?: 4096;
  CHECK(sigaltstack(&(stack_t){ .ss_sp = memory + 4096, .ss_size = frame + 2048 }, NULL) == 0);
  CHECK(sigaction(SIGURG, &(struct sigaction){ .sa_handler = small, .sa_flags = SA_ONSTACK }, NULL) == 0);
  raise_on_small_stack();

  signal(SIGSEGV, fault);
  for (volatile int i = 0; i < 100; i++)
    if (!sigsetjmp(way_out, 1)) fault_at_entry(NULL);
  after_jumps();
  return 0;
}
