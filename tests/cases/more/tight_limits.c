/* Children that use up their descriptors and then fork, that have little address space to spare,
 * that may not write to files, and that lock their memory.
 * build:
 * exit: 0
 * expect: no_descriptors allocated=300 live=300
 * expect: little_space allocated=3145728 live=3145728
 * expect: no_file_size allocated=50 live=50
 * expect: locked allocated=7 live=7
 */
#include "case.h"
#include <stdio.h>
#include <sys/resource.h>

LEAKS(no_descriptors, 100) LEAKS(little_space, 1 << 20) LEAKS(no_file_size, 50) LEAKS(locked, 7)

static rlim_t soft_limit(int resource) {
  struct rlimit limit;
  CHECK(getrlimit(resource, &limit) == 0);
  return limit.rlim_cur;
}

static void lower(int resource, rlim_t value) {
  struct rlimit limit;
  CHECK(getrlimit(resource, &limit) == 0);
  limit.rlim_cur = value;
  CHECK(setrlimit(resource, &limit) == 0);
}

static void use_up_descriptors(void) {
  lower(RLIMIT_NOFILE, 16);
  while (dup(0) >= 0) continue;
  no_descriptors();
  IN_CHILD(no_descriptors(); CHECK(soft_limit(RLIMIT_NOFILE) == 16 && dup(0) < 0));
  close(15);
  close(14);
  IN_CHILD(no_descriptors(); CHECK(dup(0) == 14));
}

static void leave_little_space(void) {
  unsigned long pages;
  CHECK(fscanf(fopen("/proc/self/statm", "r"), "%lu", &pages) == 1);
  lower(RLIMIT_AS, pages * 4096 + (32 << 20));
  little_space();
  IN_CHILD(little_space());
  little_space();
}

int main(void) {
  IN_CHILD(use_up_descriptors());
  IN_CHILD(leave_little_space());
  IN_CHILD(lower(RLIMIT_FSIZE, 0); IN_CHILD(no_file_size()));
  IN_CHILD(CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0 || errno == ENOMEM || errno == EPERM); locked());
  return 0;
}
