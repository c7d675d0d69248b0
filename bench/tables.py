"""Prints measurements and goals as Markdown tables."""
import statistics
from collections.abc import Sequence

from measure import Runs, cpu, median, ratios, wall

goals: list[list[str]] = []


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(len(row[column]) for row in rows) for column in range(len(rows[0]))]
    for row in [rows[0], ["-" * width for width in widths], *rows[1:]]:
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths)) + " |")
    print(flush=True)


def size(count: float) -> str:
    if count >= 1 << 20:
        return f"{count / (1 << 20):.1f} MiB"
    return f"{count / 1024:.0f} KiB" if count else ""


def seconds(value: float) -> str:
    return f"{value:.2f} s" if value >= 0.5 else f"{value * 1000:.1f} ms"


def with_spread(values: list[float]) -> str:
    """The median, and the range of the middle half."""
    if len(values) < 3:
        return f"{statistics.median(values):.2f}×"
    low, middle, high = statistics.quantiles(values, n=4, method="inclusive")
    return f"{middle:.2f}× ({low:.2f}–{high:.2f})"


def print_runs(title: str, runs: dict[str, Runs]) -> None:
    """Ratios are to the first row."""
    base = next(iter(runs.values()))
    rows = [[title, "Wall", "Wall ratio", "CPU", "CPU ratio", "Engine memory", "File"]]
    for name, each in runs.items():
        rows.append([name, seconds(median(each, wall)),
                     "" if each is base else with_spread(ratios(each, base, wall)),
                     seconds(median(each, cpu)),
                     "" if each is base else with_spread(ratios(each, base, cpu)),
                     size(median(each, lambda run: run.memory)),
                     size(median(each, lambda run: run.size))])
    print_table(rows)


def goal(what: str, measured: float, at_most: float, unit: str = "×") -> None:
    goals.append([what, f"{measured:.3g}{unit}", f"{at_most:g}{unit}",
                  "met" if measured <= at_most else "MISSED"])


def print_goals() -> None:
    if goals:
        print_table([["Goal", "Measured", "At most", ""], *goals])
