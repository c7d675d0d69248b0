"""Runs the cairn under test, and Perfetto's trace processor on what it wrote."""
import json
import re
from pathlib import Path

from support.paths import perfetto_tool
from support.processes import run

TRACE = "cairn.pftrace"


class Cairn:
    """Commands run in the test's own folder. Keyword arguments are those of processes.run()."""

    def __init__(self, folder):
        self.path = str(folder / "cairn")
        self.library = str(folder / "libcairn.so")

    def __call__(self, *arguments, **options):
        return run([self.path, *arguments], **options)

    def record(self, *arguments, **options):
        """Writes cairn.pftrace, unless the arguments say otherwise."""
        return self("record", *arguments, **options)

    def report(self, *arguments, **options):
        return self("report", *arguments, **options).stdout

    def json(self, metric, *arguments):
        return json.loads(self.report("-m", metric, "-f", "json", *arguments))

    def folded(self, metric, *arguments):
        """Maps "process;outermost;...;innermost" to its value."""
        stacks = {}
        for line in self.report("-m", metric, "-f", "folded", *arguments).splitlines():
            stack, value = line.rsplit(" ", 1)
            stacks[stack] = stacks.get(stack, 0) + int(value)
        return stacks

    def total(self, metric, function, *arguments):
        return total_in(self.folded(metric, *arguments), function)

    def total_so_far(self, metric, function, *arguments):
        """The same for a recording that is under way, and 0 if it cannot be read yet."""
        result = self("report", "-m", metric, "-f", "folded", *arguments, status=None)
        lines = [line.rsplit(" ", 1) for line in result.stdout.splitlines()]
        return total_in({stack: int(value) for stack, value in lines}, function)


def total_in(folded, function):
    """The sum over the stacks that hold the function."""
    frame = re.compile(rf";{re.escape(function)}([;(.]|$)")
    return sum(value for stack, value in folded.items() if frame.search(stack))


def sql(query, trace=TRACE):
    """The rows that Perfetto's trace processor gives, as lists of text."""
    output = run([perfetto_tool("trace-sql"), Path(trace), query]).stdout
    return [line.split("\t") for line in output.splitlines()[1:]]


def import_errors(trace=TRACE):
    return sql("select name, value from stats where value > 0 and severity != 'info'", trace)
