#include "base/loop.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/thread.h"
#include "base/vec.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct loop_watch {
	int fd;
	loop_watch_callback *callback; // NULL once removed.
	void *data;
};

struct posted_call {
	loop_callback *callback;
	void *data;
};

struct loop {
	int epoll_fd, wake_fd, signal_fd;
	struct loop_watch *wake_watch, *signal_watch;
	bool quit;
	// Freed after the round, because its list of events may still point to them.
	VEC(struct loop_watch *) removed;
	VEC(struct loop_timer *) timers; // A binary heap by due time.
	sigset_t signals;
	struct {
		loop_signal_callback *callback;
		void *data;
	} handlers[NSIG];
	pthread_mutex_t posts_lock;
	VEC(struct posted_call) posts;
};

struct loop_watch *loop_watch(struct loop *loop, int fd, uint32_t events,
			      loop_watch_callback *callback, void *data)
{
	struct loop_watch *watch = NEW(struct loop_watch);
	*watch = (struct loop_watch){ fd, callback, data };
	struct epoll_event event = { .events = events, .data.ptr = watch };
	if (epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0)
		return watch;
	free(watch);
	return NULL;
}

void loop_watch_change(struct loop *loop, struct loop_watch *watch, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.ptr = watch };
	epoll_ctl(loop->epoll_fd, EPOLL_CTL_MOD, watch->fd, &event);
}

void loop_unwatch(struct loop *loop, struct loop_watch *watch)
{
	if (!watch)
		return;
	epoll_ctl(loop->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
	watch->callback = NULL;
	VEC_PUSH(&loop->removed, watch);
}

static void free_removed_watches(struct loop *loop)
{
	while (loop->removed.count)
		free(VEC_POP(&loop->removed));
}

static void place_timer(struct loop *loop, struct loop_timer *timer, size_t position)
{
	loop->timers.items[position - 1] = timer;
	timer->position = position;
}

// Moves the timer from the given free position up or down to where it belongs.
static void settle_timer(struct loop *loop, struct loop_timer *timer, size_t position)
{
	struct loop_timer **timers = loop->timers.items;
	for (; position > 1 && timers[position / 2 - 1]->due_ns > timer->due_ns; position /= 2)
		place_timer(loop, timers[position / 2 - 1], position);
	for (size_t child; (child = position * 2) <= loop->timers.count; position = child) {
		if (child < loop->timers.count && timers[child]->due_ns < timers[child - 1]->due_ns)
			child++;
		if (timers[child - 1]->due_ns >= timer->due_ns)
			break;
		place_timer(loop, timers[child - 1], position);
	}
	place_timer(loop, timer, position);
}

void loop_timer_stop(struct loop *loop, struct loop_timer *timer)
{
	if (!timer->position)
		return;
	struct loop_timer *last = VEC_POP(&loop->timers);
	if (last != timer)
		settle_timer(loop, last, timer->position);
	timer->position = 0;
}

void loop_timer_start(struct loop *loop, struct loop_timer *timer, uint64_t delay_ns,
		      uint64_t period_ns, loop_callback *callback, void *data)
{
	loop_timer_stop(loop, timer);
	*timer = (struct loop_timer){ callback, data, monotonic_ns() + MIN(delay_ns, INT64_MAX),
				      MIN(period_ns, INT64_MAX), 0 };
	VEC_PUSH(&loop->timers, timer);
	settle_timer(loop, timer, loop->timers.count);
}

static void fire_timers(struct loop *loop)
{
	uint64_t now = monotonic_ns();
	while (loop->timers.count && loop->timers.items[0]->due_ns < now) {
		struct loop_timer *timer = loop->timers.items[0];
		if (timer->period_ns) {
			// Missed periods are skipped, not made up for.
			timer->due_ns +=
				((now - timer->due_ns) / timer->period_ns + 1) * timer->period_ns;
			settle_timer(loop, timer, 1);
		} else {
			loop_timer_stop(loop, timer);
		}
		timer->callback(timer->data);
	}
}

static int shorten_to_next_timer(const struct loop *loop, int timeout_ms)
{
	if (!loop->timers.count)
		return timeout_ms;
	uint64_t now = monotonic_ns(), due = loop->timers.items[0]->due_ns;
	uint64_t wait_ms = due > now ? (due - now + NS_PER_MS - 1) / NS_PER_MS : 0;
	return (int)MIN(wait_ms, (uint64_t)(timeout_ms < 0 ? INT_MAX : timeout_ms));
}

void loop_post(struct loop *loop, loop_callback *callback, void *data)
{
	LOCK_SCOPE(&loop->posts_lock);
	VEC_PUSH(&loop->posts, { callback, data });
	if (loop->posts.count == 1)
		eventfd_write(loop->wake_fd, 1);
}

void loop_cancel_posts(struct loop *loop, void *data)
{
	LOCK_SCOPE(&loop->posts_lock);
	VEC_EACH(call, &loop->posts)
		if (call->data == data)
			call->callback = NULL;
}

// Calls that are posted meanwhile wait for the next round, so that they cannot starve the rest.
static void run_posts(void *data, uint32_t events)
{
	(void)events;
	struct loop *loop = data;
	pthread_mutex_lock(&loop->posts_lock);
	size_t count = loop->posts.count;
	for (size_t i = 0; i < count; i++) {
		struct posted_call call = loop->posts.items[i];
		pthread_mutex_unlock(&loop->posts_lock);
		if (call.callback)
			call.callback(call.data);
		pthread_mutex_lock(&loop->posts_lock);
	}
	loop->posts.count -= count;
	eventfd_t ignored;
	if (loop->posts.count)
		memmove(loop->posts.items, loop->posts.items + count,
			loop->posts.count * sizeof(*loop->posts.items));
	else
		eventfd_read(loop->wake_fd, &ignored);
	pthread_mutex_unlock(&loop->posts_lock);
}

static void deliver_signals(void *data, uint32_t events)
{
	(void)events;
	struct loop *loop = data;
	struct signalfd_siginfo info;
	while (read(loop->signal_fd, &info, sizeof(info)) == sizeof(info))
		loop->handlers[info.ssi_signo].callback(loop->handlers[info.ssi_signo].data, &info);
}

struct error *loop_on_signal(struct loop *loop, int signal, loop_signal_callback *callback,
			     void *data)
{
	loop->handlers[signal].callback = callback;
	loop->handlers[signal].data = data;
	sigaddset(&loop->signals, signal);
	pthread_sigmask(SIG_BLOCK, &loop->signals, NULL);
	int fd = signalfd(loop->signal_fd, &loop->signals, SFD_CLOEXEC | SFD_NONBLOCK);
	if (fd >= 0 && !loop->signal_watch) {
		loop->signal_fd = fd;
		loop->signal_watch = loop_watch(loop, fd, EPOLLIN, deliver_signals, loop);
	}
	return fd >= 0 && loop->signal_watch ? NULL
					     : error_from_errno(errno, "cannot wait for signals");
}

struct error *loop_create(struct loop **ret)
{
	struct loop *loop = NEW(struct loop);
	pthread_mutex_init(&loop->posts_lock, NULL);
	sigemptyset(&loop->signals);
	loop->signal_fd = -1;
	loop->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	loop->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (loop->epoll_fd >= 0 && loop->wake_fd >= 0)
		loop->wake_watch = loop_watch(loop, loop->wake_fd, EPOLLIN, run_posts, loop);
	if (!loop->wake_watch) {
		struct error *err = error_from_errno(errno, "cannot start the event loop");
		loop_destroy(loop);
		return error_hint(err, "raise the limit on open files (ulimit -n)");
	}
	*ret = loop;
	return NULL;
}

void loop_destroy(struct loop *loop)
{
	if (!loop)
		return;
	free(loop->wake_watch);
	free(loop->signal_watch);
	free_removed_watches(loop);
	drop_fd(&loop->epoll_fd);
	drop_fd(&loop->wake_fd);
	drop_fd(&loop->signal_fd);
	VEC_FREE(&loop->removed);
	VEC_FREE(&loop->timers);
	VEC_FREE(&loop->posts);
	pthread_mutex_destroy(&loop->posts_lock);
	free(loop);
}

void loop_step(struct loop *loop, int timeout_ms)
{
	struct epoll_event events[64];
	int count = epoll_wait(loop->epoll_fd, events, ARRAY_SIZE(events),
			       shorten_to_next_timer(loop, timeout_ms));
	for (int i = 0; i < count; i++) {
		struct loop_watch *watch = events[i].data.ptr;
		if (watch->callback)
			watch->callback(watch->data, events[i].events);
	}
	fire_timers(loop);
	free_removed_watches(loop);
}

void loop_run(struct loop *loop)
{
	while (!loop->quit)
		loop_step(loop, -1);
	loop->quit = false;
}

void loop_quit(struct loop *loop)
{
	loop->quit = true;
}
