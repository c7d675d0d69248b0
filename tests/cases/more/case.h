/* What the cases in this folder share. A failed check exits with its line number. */
#pragma once

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOINLINE __attribute__((noipa))
#define CHECK(ok) do { if (!(ok)) _exit(__LINE__); } while (0)
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

/* Functions that allocate one block under their own name, and keep it or free it. */
#define LEAKS(name, size) NOINLINE void name(void) { void *volatile block = malloc(size); CHECK(block); }
#define CHURNS(name, size) \
  NOINLINE void name(void) { void *volatile block = malloc(size); CHECK(block); free(block); }

/* A child's failed check becomes the parent's. */
static inline void await_child(pid_t child) {
  int status;
  CHECK(child > 0);
  while (waitpid(child, &status, __WALL) != child) CHECK(errno == EINTR);
  if (status) _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

#define IN_CHILD(statements) \
  do { pid_t child_ = fork(); if (child_ == 0) { statements; _exit(0); } await_child(child_); } while (0)

static inline pthread_t start_thread(void *(*run)(void *), void *argument) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, run, argument) == 0);
  return thread;
}
