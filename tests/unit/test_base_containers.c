#include "base/buf.h"
#include "base/intern.h"
#include "base/reader.h"

#include <setjmp.h>

#include <cmocka.h>

static void test_map_agrees_with_an_array(void **state)
{
	(void)state;
	enum {
		KEYS = 300
	};
	uint64_t model[KEYS] = { 0 };
	CLEANUP(map_deinit) struct map map = { 0 };
	for (uint64_t step = 1; step <= 100000; step++) {
		uint64_t random = hash_u64(step), key = random % KEYS;
		if (random >> 63)
			map_insert(&map, key << 32)->value = model[key] = step;
		else if (map_remove(&map, key << 32) != (model[key] != 0))
			fail_msg("removal of %d at step %d", (int)key, (int)step);
		else
			model[key] = 0;
		uint64_t probe = (random >> 20) % KEYS;
		const struct map_entry *entry = map_find(&map, probe << 32);
		assert_int_equal(entry ? entry->value : 0, model[probe]);
	}
	size_t visited = 0, present = 0;
	MAP_EACH(entry, &map)
		visited += entry->value == model[entry->key >> 32];
	for (size_t key = 0; key < KEYS; key++)
		present += model[key] != 0;
	assert_int_equal(visited, present);
	assert_int_equal(map.count, present);
}

static void test_interner_numbers_in_order_and_never_moves_bytes(void **state)
{
	(void)state;
	CLEANUP(interner_deinit) struct interner interner = { 0 };
	assert_int_equal(intern_text(&interner, ""), 0);
	const char *first = interner_get(&interner, intern_text(&interner, "first"));
	for (int pass = 0; pass < 2; pass++) {
		for (uint64_t key = 0; key < 10000; key++) {
			bool added;
			assert_int_equal(intern(&interner, &key, sizeof(key), &added), key + 2);
			assert_int_equal(added, pass == 0);
		}
	}
	assert_ptr_equal(first, interner_get(&interner, interner_find(&interner, "first", 5)));
	assert_int_equal(interner_find(&interner, "firs", 4), INTERN_NONE);
}

static void test_vector_may_push_its_own_item(void **state)
{
	(void)state;
	CLEANUP(drop_vec) VEC(int) numbers = { 0 };
	VEC_PUSH(&numbers, 1);
	for (int i = 0; i < 100; i++)
		VEC_PUSH(&numbers, VEC_LAST(&numbers) + 1);
	VEC_RESIZE(&numbers, 200);
	int sum = 0;
	VEC_EACH(number, &numbers)
		sum += *number;
	assert_int_equal(sum, 101 * 102 / 2);
}

static void test_buffer_formats_across_every_growth(void **state)
{
	(void)state;
	CLEANUP(buf_deinit) struct buf text = { 0 };
	for (int width = 1; width < 300; width++) {
		size_t before = text.size;
		buf_printf(&text, "%*d", width, 7);
		assert_int_equal(strlen(buf_text(&text)), before + width);
		assert_int_equal(text.data[text.size - 1], '7');
	}
}

static void test_reader_fails_once_and_stays_empty(void **state)
{
	(void)state;
	struct reader reader = reader_over("\x85\x80\x80\x00\x7f"
					   "ab\0\x01\x02\x03",
					   11);
	assert_int_equal(reader_varint(&reader), 5);
	assert_true(reader_sleb128(&reader) == -1);
	assert_string_equal(reader_text(&reader), "ab");
	assert_false(reader.failed);
	assert_int_equal(reader_u32(&reader), 0);
	assert_int_equal(reader_u8(&reader), 0);
	assert_true(reader.failed);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_map_agrees_with_an_array),
		cmocka_unit_test(test_interner_numbers_in_order_and_never_moves_bytes),
		cmocka_unit_test(test_vector_may_push_its_own_item),
		cmocka_unit_test(test_buffer_formats_across_every_growth),
		cmocka_unit_test(test_reader_fails_once_and_stays_empty),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
