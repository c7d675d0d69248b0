"""Programs that other profilers have harmed or miscounted. Each one's header says what is right."""
import sys

import pytest

from support.paths import ROOT
from support.processes import run

CASES = sorted((ROOT / "tests/cases").rglob("*.c*"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_case(cairn, case):
    done = run([sys.executable, ROOT / "tools/check-cases", cairn.path, case], status=None)
    assert done.stdout == "1 passed, 0 failed\n", done.stderr
