/* Allocations that libc makes while it holds locks of its own, which a profiler that called the same
 * functions would wait for. iconv also loads and unloads libraries behind dlopen's back.
 * build:
 * exit: 0
 * expect: compare allocated=10 live=10
 * expect: write_out allocated=10 live=10
 * expect: main_again allocated=10 live=10
 */
#include "case.h"
#include <execinfo.h>
#include <iconv.h>
#include <locale.h>
#include <pwd.h>
#include <stdio.h>
#include <time.h>

LEAKS(leak, 10)
NOINLINE int compare(const void *a, const void *b) { leak(); return 0; }
NOINLINE ssize_t write_out(void *cookie, const char *text, size_t size) { leak(); return size; }
NOINLINE void main_again(void) { leak(); NO_TAIL_CALL(); }
static void nothing(void) {}

static void *ask_for_stack(void *unused) {
  pthread_attr_t attributes;
  CHECK(pthread_getattr_np(pthread_self(), &attributes) == 0);
  return NULL;
}

int main(void) {
  pthread_join(start_thread(ask_for_stack, NULL), NULL);
  ask_for_stack(NULL);
  for (int i = 0; i < 100; i++) CHECK(atexit(nothing) == 0 && pthread_atfork(nothing, nothing, nothing) == 0);
  void *frames[16];
  free(backtrace_symbols(frames, backtrace(frames, 16)));
  setlocale(LC_ALL, "C.UTF-8");
  CHECK(setenv("TZ", "UTC", 1) == 0 && localtime(&(time_t){ 0 }) && getpwuid(0));
  const char *codes[] = { "UTF-16", "UTF-7", "EUC-JP", "KOI8-R", "UTF-32", "BIG5" };
  for (int i = 0; i < 60; i++) {
    iconv_t converter = iconv_open(codes[i % 6], "UTF-8");
    if (converter != (iconv_t)-1) iconv_close(converter);
  }
  qsort((int[]){ 1, 2 }, 2, sizeof(int), compare);
  fputc('x', fopencookie(NULL, "w", (cookie_io_functions_t){ .write = write_out }));
  main_again();
  return 0; /* The stream is flushed after all destructors have run. */
}
