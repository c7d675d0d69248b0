#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/macros.h"
#include "wire/rule_table.h"

enum {
	KEY = 77
};

static int set_up(void **state)
{
	static struct rule_table table;
	*state = &table;
	return rule_table_init(&table);
}

static int tear_down(void **state)
{
	rule_table_deinit(*state);
	return 0;
}

static struct rule_row row(uint64_t address, int32_t cfa_offset)
{
	return (struct rule_row){ address, { .kind = RULE_SP, .cfa_offset = cfa_offset } };
}

// 0 if there is no rule.
static int32_t offset_at(const void *memory, uint64_t key, uint64_t address)
{
	return rule_table_find(memory, RULE_TABLE_BYTES, key, address).cfa_offset;
}

static void test_rows_hold_up_to_the_next_and_within_their_chunk(void **state)
{
	struct rule_table *table = *state;
	const struct rule_row rows[] = { row(0x0f00, 8),  row(0x0ff0, 16), row(0x1010, 24),
					 row(0x1011, 24), row(0x1fff, 32), row(0x2000, 40) };
	assert_true(rule_table_publish(table, KEY, 0x1000, rows, ARRAY_SIZE(rows)));
	static const uint64_t cases[][2] = { { 0x0fff, 0 },  { 0x1000, 16 }, { 0x100f, 16 },
					     { 0x1010, 24 }, { 0x1ffe, 24 }, { 0x1fff, 32 },
					     { 0x2000, 0 } };
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_int_equal(offset_at(table->memory, KEY, cases[i][0]), cases[i][1]);
	assert_int_equal(rule_table_find(table->memory, RULE_TABLE_BYTES, KEY + 1, 0x1000).kind,
			 RULE_UNKNOWN);
}

static void test_chunk_can_be_replaced_and_repeating_it_takes_no_room(void **state)
{
	struct rule_table *table = *state;
	struct rule_row first = row(0x100, 8), second = row(0, 16);
	assert_true(rule_table_publish(table, KEY, 0, &first, 1));
	assert_int_equal(offset_at(table->memory, KEY, 0xff), 0);
	assert_true(rule_table_publish(table, KEY, 0, &second, 1));
	uint32_t used = table->used_bytes;
	assert_true(rule_table_publish(table, KEY, 0, &second, 1));
	assert_int_equal(table->used_bytes, used);
	assert_int_equal(offset_at(table->memory, KEY, 0x100), 16);
}

static void test_client_can_read_but_not_write_or_shrink(void **state)
{
	struct rule_table *table = *state;
	void *view = mmap(NULL, RULE_TABLE_BYTES, PROT_READ, MAP_SHARED, table->fd, 0);
	assert_ptr_not_equal(view, MAP_FAILED);
	struct rule_row only = row(0, 8);
	assert_true(rule_table_publish(table, KEY, 0, &only, 1));
	assert_int_equal(offset_at(view, KEY, 5), 8);
	assert_int_equal(mprotect(view, 4096, PROT_READ | PROT_WRITE), -1);
	assert_ptr_equal(mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, table->fd, 0), MAP_FAILED);
	assert_int_equal(pwrite(table->fd, "x", 1, 0), -1);
	assert_int_equal(ftruncate(table->fd, 0), -1);
	munmap(view, RULE_TABLE_BYTES);
}

static void test_partial_mapping_has_the_rules_that_lie_whole_within_it(void **state)
{
	struct rule_table *table = *state;
	struct rule_row only = row(0, 8);
	assert_true(rule_table_publish(table, KEY, 0, &only, 1));
	size_t size = table->used_bytes;
	assert_true(rule_table_publish(table, KEY + 1, 0, &only, 1));
	assert_int_equal(rule_table_find(table->memory, size, KEY, 0).kind, RULE_SP);
	assert_int_equal(rule_table_find(table->memory, size, KEY + 1, 0).kind, RULE_UNKNOWN);
	assert_int_equal(rule_table_find(table->memory, size - 16, KEY, 0).kind, RULE_UNKNOWN);
}

struct filling {
	struct rule_table *table;
	_Atomic uint64_t published;
	atomic_bool full;
};

static void *fill(void *argument)
{
	struct filling *filling = argument;
	for (uint64_t number = 0; !filling->full; number++) {
		struct rule_row only = row(0, (int32_t)number + 1);
		if (rule_table_publish(filling->table, KEY, number * RULE_CHUNK_BYTES, &only, 1))
			atomic_store_explicit(&filling->published, number + 1,
					      memory_order_relaxed);
		else
			filling->full = true;
	}
	return NULL;
}

static void test_reader_sees_whole_chunks_while_the_table_fills(void **state)
{
	struct filling filling = { .table = *state };
	pthread_t thread;
	assert_int_equal(pthread_create(&thread, NULL, fill, &filling), 0);
	int wrong = 0;
	while (!filling.full) {
		uint64_t next = atomic_load_explicit(&filling.published, memory_order_relaxed);
		int32_t offset = offset_at(filling.table->memory, KEY, next * RULE_CHUNK_BYTES);
		wrong += offset && offset != (int32_t)next + 1;
	}
	pthread_join(thread, NULL);
	assert_int_equal(wrong, 0);
	assert_true(filling.published > 20000);
	for (uint64_t number = 0; number <= filling.published; number++)
		assert_int_equal(offset_at(filling.table->memory, KEY, number * RULE_CHUNK_BYTES),
				 number < filling.published ? number + 1 : 0);
}

#define TABLE_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TABLE_TEST(test_rows_hold_up_to_the_next_and_within_their_chunk),
		TABLE_TEST(test_chunk_can_be_replaced_and_repeating_it_takes_no_room),
		TABLE_TEST(test_client_can_read_but_not_write_or_shrink),
		TABLE_TEST(test_partial_mapping_has_the_rules_that_lie_whole_within_it),
		TABLE_TEST(test_reader_sees_whole_chunks_while_the_table_fills),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
