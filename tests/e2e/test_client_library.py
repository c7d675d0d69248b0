"""What libcairn.so brings into a program."""
import re

import pytest

from support.processes import run

pytestmark = pytest.mark.plain


def symbols(path):
    listing = run(["nm", "--dynamic", "--defined-only", path]).stdout
    return {line.split()[-1].partition("@")[0] for line in listing.splitlines()}


def test_it_needs_libc_alone_and_is_bound_at_once(cairn):
    dynamic = run(["readelf", "--dynamic", cairn.library]).stdout
    needed = set(re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic))
    assert needed - {"ld-linux-x86-64.so.2"} == {"libc.so.6"}
    assert "BIND_NOW" in dynamic and "TEXTREL" not in dynamic


def test_it_exports_only_hooks_and_its_public_interfaces(cairn):
    libc = run(["cc", "-print-file-name=libc.so.6"]).stdout.strip()
    own = symbols(cairn.library) - symbols(libc)
    assert own and all(name.startswith(("cairn_", "AHeap")) for name in own), own


def test_it_takes_little_tls_and_no_executable_stack(cairn):
    listing = run(["readelf", "--program-headers", "--wide", cairn.library]).stdout
    segments = {fields[0]: fields for fields in map(str.split, listing.splitlines()) if fields}
    assert int(segments["TLS"][5], 16) < 128
    assert segments["GNU_STACK"][6] == "RW"


def test_the_loader_has_little_to_relocate(cairn):
    listing = run(["readelf", "--relocs", "--wide", cairn.library]).stdout
    pages = {int(offset, 16) // 4096 for offset in re.findall(r"^[0-9a-f]{16}", listing, re.M)}
    assert len(pages) <= 3
