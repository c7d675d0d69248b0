// Checks the ledger against a model that is too simple to be wrong: an array of blocks, an array of
// pages, and a copy of everything at each new peak.
#include "base/hash.h"
#include "heap/ledger.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum {
	STACKS = 24,
	THREADS = 3,
	OWNERS = STACKS * THREADS,
	ADDRESSES = 200,
	PAGE = 4096,
};

// What dumps have said so far, added up as a report would.
struct readout {
	int64_t live[OWNERS], peak[OWNERS], live_blocks[OWNERS];
	uint64_t allocated[OWNERS], allocated_blocks[OWNERS], temporary[OWNERS];
	size_t rows, definitions;
};

struct fixture {
	struct stack_trie *trie;
	struct ledger ledger;
	struct readout read;
	uint64_t random;
};

// The trie never looks into a frame.
static const char frames[STACKS];

static struct stack *stack_number(struct fixture *fixture, unsigned number)
{
	const struct frame *path[] = { (const void *)&frames[number],
				       (const void *)&frames[number % 4] };
	return stack_trie_insert(fixture->trie, path, ARRAY_SIZE(path));
}

static uint64_t draw(struct fixture *fixture, uint64_t below)
{
	return hash_u64(hash_u64(++fixture->random)) % below;
}

static struct allocation by_owner(struct fixture *fixture, unsigned owner, uint64_t address,
				  uint64_t size)
{
	return (struct allocation){ .address = address,
				    .size = size,
				    .stack = stack_number(fixture, owner / THREADS),
				    .tid = (pid_t)(owner % THREADS) };
}

static void read_row(void *context, const struct ledger_row *row)
{
	struct readout *read = context;
	size_t owner =
		(size_t)((const char *)row->stack->frame - frames) * THREADS + (size_t)row->tid;
	read->live[owner] += row->live.bytes;
	read->live_blocks[owner] += row->live.blocks;
	read->peak[owner] += row->to_peak.bytes;
	read->allocated[owner] += row->allocated.bytes;
	read->allocated_blocks[owner] += row->allocated.blocks;
	read->temporary[owner] += row->temporary.bytes;
	read->rows++;
	read->definitions += row->first_of_stack;
	assert_int_equal(size_class_of(row->min_size), size_class_of(row->max_size));
}

static void dump(struct fixture *fixture)
{
	if (ledger_has_new_peak(&fixture->ledger))
		memcpy(fixture->read.peak, fixture->read.live, sizeof(fixture->read.peak));
	fixture->read.rows = fixture->read.definitions = 0;
	ledger_dump(&fixture->ledger, read_row, &fixture->read);
}

static void set_up(struct fixture *fixture, uint64_t seed)
{
	*fixture = (struct fixture){ .trie = stack_trie_create(), .random = seed << 32 };
	ledger_init(&fixture->ledger, fixture->trie, seed);
}

static void tear_down(struct fixture *fixture)
{
	ledger_deinit(&fixture->ledger);
	assert_int_equal(stack_trie_size(fixture->trie), 0);
	stack_trie_destroy(fixture->trie);
}

// Each cell is a block, or a page of a mapping.
struct model {
	struct cell {
		bool live;
		unsigned owner;
		uint64_t size;
	} cells[ADDRESSES];
	int64_t live[OWNERS], peak[OWNERS];
	uint64_t allocated[OWNERS], temporary[OWNERS];
	uint64_t peak_total;
};

static void recount(struct model *model)
{
	uint64_t total = 0;
	memset(model->live, 0, sizeof(model->live));
	for (const struct cell *cell = model->cells; cell < model->cells + ADDRESSES; cell++) {
		model->live[cell->owner] += cell->live ? (int64_t)cell->size : 0;
		total += cell->live ? cell->size : 0;
	}
	if (total > model->peak_total) {
		model->peak_total = total;
		memcpy(model->peak, model->live, sizeof(model->peak));
	}
}

static void dump_and_compare(struct fixture *fixture, const struct model *model)
{
	dump(fixture);
	assert_memory_equal(fixture->read.live, model->live, sizeof(model->live));
	assert_memory_equal(fixture->read.peak, model->peak, sizeof(model->peak));
	assert_memory_equal(fixture->read.allocated, model->allocated, sizeof(model->allocated));
	assert_memory_equal(fixture->read.temporary, model->temporary, sizeof(model->temporary));
	assert_int_equal(fixture->ledger.peak_bytes, model->peak_total);
}

static void step_blocks(struct fixture *fixture, struct model *model, unsigned allocating_share)
{
	uint64_t address = draw(fixture, ADDRESSES);
	struct cell *cell = &model->cells[address];
	if (draw(fixture, 100) < allocating_share) {
		uint64_t size = draw(fixture, 200) ? draw(fixture, 300) : (3 * GIB) + address;
		*cell = (struct cell){ true, (unsigned)draw(fixture, OWNERS), size };
		model->allocated[cell->owner] += size;
		struct allocation allocation = by_owner(fixture, cell->owner, address, size);
		ledger_allocate(&fixture->ledger, &allocation);
		return;
	}
	bool temporary = !draw(fixture, 3);
	struct freed_block freed;
	ledger_free(&fixture->ledger, address, temporary, &freed);
	if (!draw(fixture, 10)) {
		ledger_undo_free(&fixture->ledger, &freed);
		return;
	}
	model->temporary[cell->owner] += cell->live && temporary ? cell->size : 0;
	cell->live = false;
}

static void step_mappings(struct fixture *fixture, struct model *model, unsigned mapping_share)
{
	uint64_t first = draw(fixture, ADDRESSES);
	uint64_t count = 1 + draw(fixture, MIN(30, ADDRESSES - first));
	struct cell cell = { draw(fixture, 100) < mapping_share, (unsigned)draw(fixture, OWNERS),
			     PAGE };
	if (cell.live) {
		struct allocation mapping =
			by_owner(fixture, cell.owner, first * PAGE, count * PAGE);
		ledger_map(&fixture->ledger, &mapping);
		model->allocated[cell.owner] += count * PAGE;
	} else {
		struct unmapped_range unmapped = { 0 };
		ledger_unmap(&fixture->ledger, first * PAGE, count * PAGE, &unmapped);
		if (!draw(fixture, 5)) {
			ledger_undo_unmap(&fixture->ledger, &unmapped);
			count = 0;
		}
		VEC_FREE(&unmapped.pieces);
	}
	for (uint64_t page = first; page < first + count; page++)
		model->cells[page] = cell;
}

static void run_against_model(void (*step)(struct fixture *, struct model *, unsigned))
{
	for (uint64_t seed = 1; seed <= 30; seed++) {
		struct fixture fixture;
		set_up(&fixture, seed);
		struct model model = { 0 };
		for (unsigned i = 0; i < 3000; i++) {
			// The heap grows and shrinks in turn, so that peaks fall anywhere.
			step(&fixture, &model, i / 150 % 2 ? 20 : 50 + i / 100);
			recount(&model);
			if (!draw(&fixture, 10 * seed))
				dump_and_compare(&fixture, &model);
			if (!draw(&fixture, 40))
				ledger_sweep(&fixture.ledger);
			if (!draw(&fixture, 2000)) {
				ledger_free_all(&fixture.ledger);
				memset(model.cells, 0, sizeof(model.cells));
			}
		}
		ledger_unmap(&fixture.ledger, 0, UINT64_MAX, NULL);
		for (uint64_t address = 0; address < ADDRESSES; address++)
			ledger_free(&fixture.ledger, address, false, NULL);
		memset(model.live, 0, sizeof(model.live));
		dump_and_compare(&fixture, &model);
		assert_memory_equal(fixture.read.live_blocks, model.live, sizeof(model.live));
		tear_down(&fixture);
	}
}

static void test_blocks_agree_with_the_model(void **state)
{
	(void)state;
	run_against_model(step_blocks);
}

static void test_mappings_agree_with_the_model(void **state)
{
	(void)state;
	run_against_model(step_mappings);
}

static void test_estimates_are_unbiased_and_frees_take_them_back(void **state)
{
	(void)state;
	static const struct {
		uint64_t size, interval;
	} cases[] = {
		{ 3, 4 }, { 16, 4096 }, { 3000, 4096 }, { 4096, 4096 }, { 0, 4096 }, { 7, 1 }
	};
	enum {
		SAMPLES = 1000
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct fixture fixture;
		set_up(&fixture, 1);
		for (uint64_t address = 0; address < SAMPLES; address++) {
			struct allocation allocation =
				by_owner(&fixture, 0, address, cases[i].size);
			allocation.interval = cases[i].interval;
			ledger_allocate(&fixture.ledger, &allocation);
		}
		dump(&fixture);
		double size = (double)cases[i].size, interval = (double)cases[i].interval;
		double blocks =
			SAMPLES / (size > 0 && size < interval ? 1 - exp(-size / interval) : 1);
		assert_true(fabs((double)fixture.read.allocated_blocks[0] - blocks) <= 1);
		assert_true(fabs((double)fixture.read.allocated[0] - blocks * size) <= 1);
		for (uint64_t address = 0; address < SAMPLES; address++)
			ledger_free(&fixture.ledger, address, false, NULL);
		dump(&fixture);
		assert_int_equal(fixture.read.live[0], 0);
		assert_int_equal(fixture.read.live_blocks[0], 0);
		tear_down(&fixture);
	}
}

static void test_a_dump_holds_only_changes_and_dead_stacks_are_released(void **state)
{
	(void)state;
	struct fixture fixture;
	set_up(&fixture, 1);
	for (unsigned stack = 0; stack < STACKS; stack++) {
		struct allocation allocation = by_owner(&fixture, stack * THREADS, stack, 10);
		ledger_allocate(&fixture.ledger, &allocation);
	}
	dump(&fixture);
	assert_int_equal(fixture.read.definitions, STACKS);
	for (unsigned stack = 1; stack < STACKS; stack++)
		ledger_free(&fixture.ledger, stack, false, NULL);
	ledger_sweep(&fixture.ledger);
	ledger_sweep(&fixture.ledger);
	dump(&fixture);
	assert_int_equal(fixture.read.rows, STACKS - 1);
	assert_int_equal(fixture.read.definitions, 0);
	ledger_sweep(&fixture.ledger);
	assert_int_equal(stack_trie_size(fixture.trie), 2);

	struct allocation again = by_owner(&fixture, THREADS, 1, 10);
	ledger_allocate(&fixture.ledger, &again);
	dump(&fixture);
	assert_int_equal(fixture.read.rows, 1);
	assert_int_equal(fixture.read.definitions, 1);
	tear_down(&fixture);
}

static void test_totals_saturate_under_huge_reservations(void **state)
{
	(void)state;
	struct fixture fixture;
	set_up(&fixture, 1);
	uint64_t size = UINT64_C(1) << 46;
	for (unsigned i = 0; i < (1 << 18) + 5; i++) {
		struct allocation mapping = by_owner(&fixture, 0, PAGE, size);
		ledger_map(&fixture.ledger, &mapping);
	}
	dump(&fixture);
	assert_int_equal(fixture.read.allocated[0], LEDGER_MAX_TOTAL);
	assert_int_equal(fixture.read.live[0], size);
	struct allocation absurd = by_owner(&fixture, 1, UINT64_MAX - 1, UINT64_MAX);
	ledger_map(&fixture.ledger, &absurd);
	ledger_allocate(&fixture.ledger, &absurd);
	assert_int_equal(fixture.ledger.live_bytes, LEDGER_MAX_LIVE);
	tear_down(&fixture);
}

static void test_block_table_stays_small_as_it_grows_and_shrinks(void **state)
{
	(void)state;
	enum {
		BLOCKS = 500000,
		STRIDE = 48
	};
	struct block_table table;
	block_table_init(&table, 7);
	for (uint32_t i = 0; i < BLOCKS; i++) {
		struct block block = { (uint64_t)i * STRIDE, i + 1, i };
		assert_int_equal(block_table_put(&table, block).site, 0);
		if (i > BLOCKS / 4)
			assert_true(table.slot_count * sizeof(block) <= 43 * (size_t)i);
	}
	for (uint32_t i = 0; i < BLOCKS; i++) {
		assert_int_equal(block_table_take(&table, (uint64_t)i * STRIDE + 1).site, 0);
		assert_int_equal(block_table_take(&table, (uint64_t)i * STRIDE).site, i + 1);
	}
	block_table_trim(&table);
	assert_true(table.slot_count * sizeof(struct block) <= MIB);
	block_table_deinit(&table);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_blocks_agree_with_the_model),
		cmocka_unit_test(test_mappings_agree_with_the_model),
		cmocka_unit_test(test_estimates_are_unbiased_and_frees_take_them_back),
		cmocka_unit_test(test_a_dump_holds_only_changes_and_dead_stacks_are_released),
		cmocka_unit_test(test_totals_saturate_under_huge_reservations),
		cmocka_unit_test(test_block_table_stays_small_as_it_grows_and_shrinks),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
