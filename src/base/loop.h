// The event loop: descriptors, timers, signals, and calls posted from other threads. All but
// loop_post() is for the loop's own thread. Any watch or timer may be removed from any callback.
// With nothing due it sleeps.
#pragma once

#include "base/error.h"

#include <sys/epoll.h>
#include <sys/signalfd.h>

struct loop;
struct loop_watch;

typedef void loop_callback(void *data);
typedef void loop_watch_callback(void *data, uint32_t events);
typedef void loop_signal_callback(void *data, const struct signalfd_siginfo *info);

// Embed it in its owner, zeroed, and stop it before the owner is freed.
struct loop_timer {
	loop_callback *callback;
	void *data;
	uint64_t due_ns;
	uint64_t period_ns;
	size_t position; // In the loop's queue, counted from 1; 0 when stopped.
};

struct error *loop_create(struct loop **ret);

// Posted calls that have not run are dropped.
void loop_destroy(struct loop *loop);

// Runs until loop_quit().
void loop_run(struct loop *loop);
void loop_quit(struct loop *loop);

// Waits for at most that long (-1: until something happens) and handles what is ready. Not from
// within a callback.
void loop_step(struct loop *loop, int timeout_ms);

// Level-triggered, with epoll's event bits. The descriptor stays the caller's, who closes it after
// loop_unwatch(). Returns NULL, with errno set, if the kernel refuses.
struct loop_watch *loop_watch(struct loop *loop, int fd, uint32_t events,
			      loop_watch_callback *callback, void *data);
void loop_watch_change(struct loop *loop, struct loop_watch *watch, uint32_t events);
void loop_unwatch(struct loop *loop, struct loop_watch *watch); // Accepts NULL.

// Fires after the delay, then each period unless that is 0. Starting a running timer moves it.
void loop_timer_start(struct loop *loop, struct loop_timer *timer, uint64_t delay_ns,
		      uint64_t period_ns, loop_callback *callback, void *data);
void loop_timer_stop(struct loop *loop, struct loop_timer *timer);

// Blocks the signal and delivers it as a callback.
struct error *loop_on_signal(struct loop *loop, int signal, loop_signal_callback *callback,
			     void *data);

// From any thread: has the loop's thread make the call. Calls keep their order.
void loop_post(struct loop *loop, loop_callback *callback, void *data);

// Drops the posted calls with this data that have not run, for an owner that is being freed.
void loop_cancel_posts(struct loop *loop, void *data);
