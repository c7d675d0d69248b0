"""Heap metrics by thread, temporary blocks and block sizes, on a real program."""
import pytest

ROUNDS = 50_000
ALL_BYTES = ROUNDS * 1600


def test_blocks_belong_to_the_thread_that_allocated_them(cairn, program):
    cairn.record("--heap", "--exact", "--", program("short_lived.c"))
    assert cairn.json("live", "--thread", "parser")["total"] == 1 << 20
    assert cairn.json("live", "--thread", "store-*")["total"] == 1600
    threads = {each["name"]: each for each in cairn.json("allocated")["threads"]}
    assert threads["store-1"]["total"] == ALL_BYTES + (1 << 21)
    by_id = cairn.json("alloc-count", "--thread", threads["parser"]["tid"])
    assert by_id["total"] == ROUNDS + 1


# At 4K there are about 15,000 samples, so sigma is under 1%.
@pytest.mark.parametrize("interval, margin", [("1", 0), ("4K", 0.06)])
@pytest.mark.parametrize("allocator", ["", pytest.param("libjemalloc.so.2",
                                                        marks=pytest.mark.plain)])
def test_temporary_blocks(cairn, program, interval, margin, allocator):
    cairn.record("--heap", "-i", interval, "--", program("short_lived.c"),
                 env={"LD_PRELOAD": allocator})
    assert cairn.total("temporary", "scratch") == pytest.approx(ALL_BYTES, margin)
    assert cairn.total("temporary", "store") == 0


def test_each_call_site_has_its_block_sizes(cairn, program):
    cairn.record("--heap", "--exact", "--", program("short_lived.c"))
    site, = cairn.json("allocated", "--focus", "scratch")["call_sites"]
    assert [size["blocks"] for size in site["sizes"]] == [ROUNDS // 2] * 2
    assert all(size["min"] <= wanted <= size["max"]
               for size, wanted in zip(site["sizes"], (200, 3000)))
