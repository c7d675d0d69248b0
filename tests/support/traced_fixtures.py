"""Fixtures for tests with Perfetto's traced. A test module names this in pytest_plugins."""
import pytest

from support.traced import Machine


@pytest.fixture
def served(program):
    return program("served.c", "-D_GNU_SOURCE")


@pytest.fixture
def machine(cairn, spawn, served):
    """With nothing running yet."""
    return Machine(cairn, spawn, served)


@pytest.fixture
def central(machine):
    """With traced and the central daemon, which must still stop cleanly after the test."""
    machine.start_traced()
    machine.start_daemon()
    yield machine
    machine.daemon.stop()
