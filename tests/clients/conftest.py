"""One running product for all the tests, and for each test its own account, site, agent and identity file."""

import os
import tempfile
from contextlib import ExitStack

import pytest
from sdks import SDKS
from signers import SIGNERS
from support import PROGRAMS, free_port, new_world, running, serving


@pytest.fixture(scope="session")
def issuer():
    port = free_port()
    with tempfile.TemporaryDirectory(dir=PROGRAMS) as data:
        command = [PROGRAMS / "notahuman-server", "dev", "--port", str(port), "--data-dir", data, "--limit-scale", "99"]
        with running(command, f"http://localhost:{port}/readyz"):
            yield f"http://localhost:{port}"


@pytest.fixture
def world(issuer, tmp_path, monkeypatch):
    with new_world(issuer, tmp_path / "identity.json") as world:
        for name in [name for name in os.environ if name.startswith(("NOTAHUMAN_", "ACTIONS_ID_TOKEN_"))]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("PATH", str(PROGRAMS), prepend=os.pathsep)
        for name, value in world.environment().items():
            monkeypatch.setenv(name, value)
        yield world


@pytest.fixture(params=SDKS)
def sdk(request):
    return SDKS[request.param]


@pytest.fixture(params=SIGNERS)
def any_signer(request):
    return SIGNERS[request.param]


@pytest.fixture
def serve():
    """Starts loopback servers. Each is a function from a request to its status, headers and JSON."""
    with ExitStack() as servers:
        yield lambda answer: servers.enter_context(serving(answer))
