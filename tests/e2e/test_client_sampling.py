"""Exact mode counts every byte, and sampling is unbiased."""
import math

import pytest

from support.cairn import sql, total_in
from support.paths import WORKLOADS

INTERVAL = 4096


def record_churn(cairn, program, mode, *arguments):
    """Returns the bytes that the program says it allocated."""
    done = cairn.record("-q", "--heap", mode, program(WORKLOADS / "churn.c"), *arguments)
    return int(done.stdout.split()[2])


def check_perfetto_agrees(cairn):
    [row] = sql("select sum(max(size, 0)), sum(size), "
                "(select count(*) from stats where value > 0 and severity != 'info') as errors "
                "from heap_profile_allocation where heap_name = 'libc.malloc'")
    assert list(map(int, row)) == [cairn.json("allocated")["total"], cairn.json("live")["total"], 0]


@pytest.mark.tsan
def test_exact_mode_equals_the_programs_own_count(cairn, program):
    own = record_churn(cairn, program, "--exact", 160_000, 3)
    assert cairn.total("allocated", "replace_blocks") == own
    assert cairn.total("alloc-count", "replace_blocks") == 480_000
    assert cairn.total("live-count", "replace_blocks") == 3 * 4096
    check_perfetto_agrees(cairn)


@pytest.mark.plain
def test_sampling_is_within_one_percent(cairn, program):
    # Over 500,000 samples, so that 1% is seven standard deviations.
    own = record_churn(cairn, program, f"--interval={INTERVAL}", 8_000_000, 2)
    assert cairn.total("allocated", "replace_blocks") == pytest.approx(own, rel=0.01)
    check_perfetto_agrees(cairn)


def test_no_size_entry_point_or_short_life_is_favoured(cairn, program):
    done = cairn.record("-q", "--heap", "-i", INTERVAL, program("sampled_sizes.c"))
    allocated, counts, live = map(cairn.folded, ("allocated", "alloc-count", "live"))
    for function, *numbers in map(str.split, done.stdout.splitlines()):
        size, count = map(int, numbers)
        chance = 1 if size >= INTERVAL else 1 - math.exp(-size / INTERVAL)
        margin = 7 * math.sqrt((1 - chance) / (chance * count))
        assert total_in(allocated, function) == pytest.approx(size * count, rel=margin), function
        assert total_in(counts, function) == pytest.approx(count, rel=margin), function
        assert total_in(live, function) == 0, function
