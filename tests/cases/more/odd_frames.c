/* Frames that are hard to unwind: on a stack switched to by hand, with no call frame information and
 * rubbish in rbp, in generated code, realigned, of a size known at run time, and of a megabyte.
 * build:
 * exit: 0
 * expect: on_own_stack allocated=1000 live=1000
 * expect: under_rubbish allocated=120 live=120
 * expect: call_generated allocated=100 live=100
 * expect: call_unusual allocated=300 live=300
 */
#include "case.h"

LEAKS(leak, 100) LEAKS(on_own_stack, 10) LEAKS(under_rubbish, 20)

void call_on_stack(void (*function)(void), void *top);
void call_with_rbp(void (*function)(void), long rbp);
__asm__("call_on_stack: push %rbx; mov %rsp, %rbx; mov %rsi, %rsp; call *%rdi\n"
        "  mov %rbx, %rsp; pop %rbx; ret\n"
        "call_with_rbp: push %rbp; mov %rsi, %rbp; call *%rdi; pop %rbp; ret\n");

NOINLINE void call_generated(void) {
  /* push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret */
  static const unsigned char code[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3 };
  char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ((void (*)(void (*)(void)))memcpy(page + 4096 - sizeof(code), code, sizeof(code)))(leak);
  munmap(page, 4096);
}

NOINLINE void realigned(int size) {
  _Alignas(256) volatile char fixed[256];
  volatile char variable[size];
  fixed[0] = variable[0] = 0;
  leak();
  fixed[1] = variable[0];
}

NOINLINE void vast(void) { volatile char pad[1 << 20]; pad[0] = 0; leak(); pad[1] = pad[0]; }
NOINLINE void call_unusual(void) { realigned(10); realigned(100000); vast(); NO_TAIL_CALL(); }

int main(void) {
  /* Each stack ends at a page that cannot be read, and takes the place of a larger one. */
  for (size_t size = 110 * 4096; size > 10 * 4096; size -= 4096) {
    char *stack = mmap(NULL, size + 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(stack + size, 4096, PROT_NONE) == 0);
    call_on_stack(on_own_stack, stack + size);
    munmap(stack, size + 4096);
  }
  long loop[2] = { (long)loop, (long)main + 1 };
  long rubbish[] = { 0, 1, -8, 0x7ffffffff000, (long)loop, (long)environ };
  for (int i = 0; i < 6; i++) call_with_rbp(under_rubbish, rubbish[i]);
  call_generated();
  call_unusual();
  return 0;
}
