#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "client/bitmap.h"
#include "client/own_memory.h"

// The bitmap's memory, in place of the client's own.
enum {
	PRIVATE = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE
};
static atomic_int leaves_mapped;
static atomic_bool out_of_memory;

void *client_map(size_t size)
{
	if (out_of_memory)
		return NULL;
	leaves_mapped++;
	return mmap(NULL, size, PROT_READ | PROT_WRITE, PRIVATE, -1, 0);
}

bool own_memory_zero(void *memory, size_t size)
{
	return madvise(memory, size, MADV_DONTNEED) == 0;
}

bool own_memory_wipe_on_fork(void *memory, size_t size)
{
	(void)memory;
	return size > 0;
}

static const uint64_t addresses[] = { 16, GIB - 8, GIB + 16, 0x55550000a2a0, 0x7ffffffff000 };

static void test_blocks_are_told_from_their_neighbours(void **state)
{
	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++) {
		assert_false(bitmap_has(addresses[i]));
		assert_true(bitmap_add(addresses[i]));
		assert_true(bitmap_has(addresses[i]));
		assert_false(bitmap_has(addresses[i] - 8) || bitmap_has(addresses[i] + 8));
		bitmap_remove(addresses[i]);
		assert_false(bitmap_has(addresses[i]));
	}
	assert_false(bitmap_has(0) || bitmap_has(UINT64_MAX));
}

static void test_clearing_empties_it_and_keeps_the_leaves(void **state)
{
	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++)
		assert_true(bitmap_add(addresses[i]));
	int mapped = leaves_mapped;
	bitmap_clear();
	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++) {
		assert_true(bitmap_add(addresses[i] ^ 64));
		assert_false(bitmap_has(addresses[i]));
	}
	assert_int_equal(leaves_mapped, mapped);
}

static void test_lack_of_memory_is_reported(void **state)
{
	(void)state;
	out_of_memory = true;
	assert_false(bitmap_add(900 * GIB));
	assert_false(bitmap_has(900 * GIB));
	out_of_memory = false;
}

enum {
	THREADS = 4,
	BLOCKS = 20000
};
static atomic_int mistakes;

// Threads share every word, and race to map the leaf.
static void *add_and_remove(void *first)
{
	for (uint64_t i = 0; i < BLOCKS; i++) {
		uint64_t address = 500 * GIB + (i * THREADS + (uintptr_t)first) * 8;
		mistakes += !bitmap_add(address) || !bitmap_has(address);
		if (i % 2)
			bitmap_remove(address);
	}
	return NULL;
}

static void test_threads_keep_each_others_bits(void **state)
{
	(void)state;
	pthread_t threads[THREADS];
	for (uintptr_t i = 0; i < THREADS; i++) {
		if (pthread_create(&threads[i], NULL, add_and_remove, (void *)i))
			abort();
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	assert_int_equal(mistakes, 0);
	for (uint64_t i = 0; i < (uint64_t)BLOCKS * THREADS; i++)
		assert_int_equal(bitmap_has(500 * GIB + i * 8), i / THREADS % 2 == 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_blocks_are_told_from_their_neighbours),
		cmocka_unit_test(test_clearing_empties_it_and_keeps_the_leaves),
		cmocka_unit_test(test_lack_of_memory_is_reported),
		cmocka_unit_test(test_threads_keep_each_others_bits),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
