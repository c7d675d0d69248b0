#include "base/clock.h"
#include "base/hash.h"
#include "base/loop.h"
#include "base/thread.h"

#include <setjmp.h>
#include <stdarg.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cmocka.h>

enum {
	TIMERS = 200,
	POSTS = 20000,
	POSTERS = 3
};

static struct loop *loop;
static unsigned calls;
static uint64_t last_due_ns;

static int make_loop(void **state)
{
	(void)state;
	calls = 0;
	return loop_create(&loop) != NULL;
}

static int destroy_loop(void **state)
{
	(void)state;
	loop_destroy(loop);
	return 0;
}

static void count_call(void *data)
{
	(void)data;
	calls++;
}

static void check_order(void *data)
{
	const struct loop_timer *timer = data;
	assert_true(timer->due_ns >= last_due_ns && timer->due_ns <= monotonic_ns());
	last_due_ns = timer->due_ns;
	calls++;
}

static void test_timers_fire_in_order_unless_stopped(void **state)
{
	(void)state;
	static struct loop_timer timers[TIMERS];
	for (int i = 0; i < TIMERS; i++)
		loop_timer_start(loop, &timers[i], hash_u64(i) % (5 * NS_PER_MS), 0, check_order,
				 &timers[i]);
	for (int i = 0; i < TIMERS; i += 2)
		loop_timer_stop(loop, &timers[i]);
	while (monotonic_ns() < timers[TIMERS - 1].due_ns + 10 * NS_PER_MS)
		loop_step(loop, 1);
	loop_step(loop, 0);
	assert_int_equal(calls, TIMERS / 2);
}

static void *post_many(void *data)
{
	for (int i = 0; i < POSTS; i++)
		loop_post(loop, count_call, NULL);
	return data;
}

static void test_every_post_runs_once_unless_cancelled(void **state)
{
	loop_post(loop, count_call, state);
	loop_cancel_posts(loop, state);
	pthread_t posters[POSTERS];
	for (int i = 0; i < POSTERS; i++)
		assert_null(thread_start(&posters[i], "poster", post_many, NULL));
	while (calls < POSTERS * POSTS)
		loop_step(loop, -1);
	for (int i = 0; i < POSTERS; i++)
		pthread_join(posters[i], NULL);
	loop_step(loop, 0);
	assert_int_equal(calls, POSTERS * POSTS);
}

static void remove_both(void *data, uint32_t events)
{
	struct loop_watch **watches = data;
	loop_unwatch(loop, watches[0]);
	loop_unwatch(loop, watches[1]);
	calls += events == EPOLLIN;
}

static void test_a_removed_watch_is_not_called_in_the_same_round(void **state)
{
	(void)state;
	int ready[2] = { eventfd(1, 0), eventfd(1, 0) };
	struct loop_watch *watches[2];
	for (int i = 0; i < 2; i++)
		watches[i] = loop_watch(loop, ready[i], EPOLLIN, remove_both, watches);
	loop_step(loop, -1);
	assert_int_equal(calls, 1);
	close(ready[0]);
	close(ready[1]);
}

#define LOOP_TEST(test) cmocka_unit_test_setup_teardown(test, make_loop, destroy_loop)

int main(void)
{
	const struct CMUnitTest tests[] = {
		LOOP_TEST(test_timers_fire_in_order_unless_stopped),
		LOOP_TEST(test_every_post_runs_once_unless_cancelled),
		LOOP_TEST(test_a_removed_watch_is_not_called_in_the_same_round),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
