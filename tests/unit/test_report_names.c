#include "base/alloc.h"
#include "report/names.h"
#include "report/roles.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static void test_split_finds_the_qualified_name(void **state)
{
	(void)state;
	static const char *const cases[][2] = {
		{ "main", "main" },
		{ "ns::f(int) const", "ns::f" },
		{ "std::string make<int, long>(int (*)(char))", "make<int, long>" },
		{ "operator new(unsigned long)", "operator new" },
		{ "bool operator< <int>(A<int>, A<int>)", "operator< <int>" },
		{ "Map::operator()(int)", "Map::operator()" },
		{ "Map::operator->() const", "Map::operator->" },
		{ "(anonymous namespace)::run()", "(anonymous namespace)::run" },
		{ "f(int) const::{lambda(int)#1}::operator()(int) const",
		  "f(int) const::{lambda(int)#1}::operator()" },
		{ "<Vec<T> as core::ops::Drop>::drop", "<Vec<T> as core::ops::Drop>::drop" },
		{ "JS:*handler /srv/app.js:3:9", "JS:*handler /srv/app.js:3:9" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct name_parts parts = name_split(cases[i][0]);
		CLEANUP(drop_free)
		char *found = xstrndup(cases[i][0] + parts.start, parts.end - parts.start);
		assert_string_equal(found, cases[i][1]);
	}
}

static void test_roles(void **state)
{
	(void)state;
	static const struct {
		const char *name;
		enum function_role role;
	} cases[] = {
		{ "operator new[](unsigned long)", ROLE_ALLOCATOR },
		{ "xmalloc", ROLE_ALLOCATOR },
		{ "memcmp@plt", ROLE_LIBRARY },
		{ "xmalloc_test", ROLE_PROGRAM },
		{ "alloc::raw_vec::finish_grow", ROLE_ALLOCATOR },
		{ "void std::vector<Mine>::resize<int>(int)", ROLE_LIBRARY },
		{ "std::vector<int> load<int>(std::string)", ROLE_PROGRAM },
		{ "core::Engine::start()", ROLE_PROGRAM },
		{ "core::iter::Iterator::collect", ROLE_LIBRARY },
		{ "<alloc::string::String as core::clone::Clone>::clone", ROLE_LIBRARY },
		{ "<shop::Order as core::clone::Clone>::clone", ROLE_PROGRAM },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		if (role_of_function(cases[i].name) != cases[i].role)
			fail_msg("%s has role %d", cases[i].name, role_of_function(cases[i].name));
	}
}

static void test_typed_names(void **state)
{
	(void)state;
	const char *name = "int db::Table<int>::insert<long>(long) const";
	assert_true(name_answers_to(name, "insert"));
	assert_true(name_answers_to(name, "Table::insert"));
	assert_true(name_answers_to(name, "db::Table<int>::insert<long>"));
	assert_true(name_answers_to(name, "db::Table<…>::insert<…>"));
	assert_true(name_answers_to("shop::label[abi:cxx11](int)", "label"));
	assert_true(name_answers_to("<words::Doc as core::clone::Clone>::clone", "Doc::clone"));
	assert_true(name_answers_to("words::parse::<u32>", "parse"));
	assert_false(name_answers_to(name, "sert"));
	assert_false(name_answers_to(name, "Table"));
}

static void test_shortening_drops_what_says_least(void **state)
{
	(void)state;
	const char *name = "int shop::db::Table<std::pair<int, long> >::insert(long, char)";
	static const struct {
		unsigned width;
		const char *text;
	} cases[] = {
		{ 60, "shop::db::Table<std::pair<int, long> >::insert(long, char)" },
		{ 54, "shop::db::Table<pair<int, long> >::insert(long, char)" },
		{ 50, "shop::db::Table<pair<…> >::insert(long, char)" },
		{ 40, "shop::db::Table<pair<…> >::insert" },
		{ 30, "shop::db::Table<…>::insert" },
		{ 20, "…::Table<…>::insert" },
		{ 12, "…::insert" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char **short_names = names_shorten(&name, 1, cases[i].width);
		assert_string_equal(short_names[0], cases[i].text);
		names_free(short_names, 1);
	}
}

static void test_different_names_stay_different_at_any_width(void **state)
{
	(void)state;
	static const char *const names[] = {
		"alpha::beta::Table<std::vector<int> >::insert(Key const&)",
		"alpha::beta::Table<std::vector<long> >::insert(Key const&)",
		"alpha::beta::Table<std::vector<int> >::insert(Row const&)",
		"gamma::beta::Table<std::vector<int> >::insert(Key const&)",
		"größe::表表表表表表表表表表表表表表表表::insert",
		"alpha::beta::Table<std::vector<int> >::insert(Key const&)",
	};
	const size_t count = ARRAY_SIZE(names);
	for (unsigned width = 10; width < 70; width++) {
		char **short_names = names_shorten(names, count, width);
		for (size_t i = 0; i < count; i++) {
			assert_in_range(text_columns(short_names[i]), 1, width);
			for (size_t j = 0; j < i; j++)
				assert_int_equal(!strcmp(names[i], names[j]),
						 !strcmp(short_names[i], short_names[j]));
		}
		names_free(short_names, count);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_split_finds_the_qualified_name),
		cmocka_unit_test(test_roles),
		cmocka_unit_test(test_typed_names),
		cmocka_unit_test(test_shortening_drops_what_says_least),
		cmocka_unit_test(test_different_names_stay_different_at_any_width),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
