"""Measures cairn beside the bare program, heaptrack, jemalloc's profiler and perf."""
import argparse
import os
import tempfile

import overhead
import scale
from subjects import Settings
from tables import print_goals

SECTIONS = {"heap": overhead.heap, "exact": overhead.exact, "cpu": overhead.cpu_samples,
            "threads": overhead.threads, "start": overhead.start_up, "attach": overhead.attach,
            "blocks": scale.live_blocks, "tenfold": scale.tenfold, "dwarf": scale.large_dwarf}


def main() -> None:
    settings = Settings()
    listing = "".join(f"\n  {name:9}{run.__doc__}" for name, run in SECTIONS.items())
    parser = argparse.ArgumentParser(
        "./dev bench", description=__doc__, epilog="sections:" + listing,
        formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help="by default, all")
    parser.add_argument("-r", "--rounds", type=int, default=settings.rounds)
    parser.add_argument("-w", "--workload", action="append", choices=settings.workloads)
    parser.add_argument("--no-peers", action="store_true", help="cairn and the bare program only")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"no section {', '.join(unknown)}; there are: {', '.join(SECTIONS)}")
    settings = Settings(max(options.rounds, 1), not options.no_peers,
                        options.workload or settings.workloads)
    print(f"Medians of {settings.rounds} interleaved rounds; in brackets, the middle half.\n")
    with tempfile.TemporaryDirectory(prefix="cairn-bench-") as folder:
        os.chdir(folder)
        os.environ["CAIRN_RUN_DIR"] = f"{folder}/run"
        os.environ.pop("DEBUGINFOD_URLS", None)
        for name in options.sections or SECTIONS:
            print(f"## {name}: {SECTIONS[name].__doc__}\n", flush=True)
            SECTIONS[name](settings)
    print_goals()


if __name__ == "__main__":
    main()
