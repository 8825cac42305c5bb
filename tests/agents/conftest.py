import os
import socket

import pytest
from machine import Machine


def pytest_sessionstart():
    if "AGENT_WORK" not in os.environ:
        pytest.exit("start these tests with tests/agents/run, which installs the CLIs", 1)
    if any(name != "lo" and is_routed(name) for _, name in socket.if_nameindex()):
        pytest.exit("real agent CLIs may run only where there is no network but loopback", 1)


def is_routed(interface):
    """Some kernels put idle tunnel devices in every namespace."""
    with open("/proc/net/route") as routes, open("/proc/net/ipv6_route") as routes6:
        return interface in routes.read().split() + routes6.read().split()


@pytest.fixture
def machine():
    with Machine() as machine:
        yield machine


@pytest.fixture(params=["opencode", "gemini", "claude", "codex", "pi", "copilot"])
def agent(request):
    return request.param
