"""An agent with a directory of its own, and other people's verifiers."""

import json
import os
import sys
from contextlib import ExitStack

import httpx
import pytest
from sdks import SDKS
from signers import program
from support import PROGRAMS, ROOT, deployed, fail, free_port, from_docs, run, running, script
from tunnel import tunnelling

WELL_KNOWN = "/.well-known/http-message-signatures-directory"
SERVERS = ["program", "directory.mjs", "directory_app.py"]


@pytest.fixture(scope="module")
def port():
    return free_port()


@pytest.fixture(scope="module")
def issuer(port):
    with deployed(f"OUTBOUND_ALLOW=http://127.0.0.1:{port},http://localhost:{port}") as deployment:
        yield deployment["issuer"]


@pytest.fixture
def serve_directory(world, tmp_path):
    """Runs the program's server, or one from docs/sdks.md."""

    def start(server, url, port):
        if server == "program":
            command = [PROGRAMS / "notahuman", "directory", "--as", url, "--serve", f"127.0.0.1:{port}"]
        elif (path := from_docs("docs/sdks.md", server, tmp_path)).suffix == ".py":
            command = [sys.executable, "-m", "uvicorn", f"{path.stem}:app", "--port", str(port)]
        else:
            command = script(path)
        variables = {"DIRECTORY": url, "PORT": str(port), "PYTHONPATH": str(tmp_path)}
        servers.enter_context(running(command, f"http://127.0.0.1:{port}", **variables))

    with ExitStack() as servers:
        yield start


def outside_verdict(url, headers, body, requests=()):
    asked = {"url": url, "headers": dict(headers), "body": body, "requests": requests}
    return int(run(["node", ROOT / "tests/outside/verify-signatures.js", json.dumps(asked)]))


def test_passes_the_gate_and_a_challenge_with_no_account(any_signer, world, serve, serve_directory, port, request):
    # A path for each case, as the issuer keeps what it has fetched.
    url = f"http://127.0.0.1:{port}/{request.node.callspec.id}"
    assert "no directory key yet" in any_signer("fetch", world.origin, None, {"directory": url})["message"]
    serve_directory("program", url, port)
    origin = serve(lambda request: world.guard(request, origin))
    world.add_origin(origin)
    assert any_signer("fetch", origin, "an order", {"directory": f"{url}/"}) == [200, f"{url} web_bot_auth"]
    link = world.challenge()["challenge_url"]
    assert "nor at a public HTTPS address" in any_signer("prove", link, world.origin, {"directory": url})["message"]
    assert any_signer("prove", link, world.origin, {"directory": url, "issuer": world.issuer})["agent"]["id"] == url


def test_a_site_is_given_the_agents_domain(world, serve_directory, port):
    url = f"http://localhost:{port}"
    serve_directory("program", url, port)
    world.register()
    site = {"issuer": world.issuer, "site_key": world.site["site_key"], "origin": world.origin}
    for options, domain in [({"directory": url}, "localhost"), ({}, None)]:
        for sdk in SDKS.values():
            links = [world.challenge()["challenge_url"] for _ in range(2)]
            first, second = (program("prove", link, world.origin, options)["token"] for link in links)
            assert sdk("verify", site, first, {"action": "checkout"})["agent"]["domain"] == domain
            assert sdk("guarded_agent", site, second)["domain"] == domain


def test_cloudflares_verifier_accepts_what_is_signed(any_signer, world, serve):
    url, challenge, requests = "https://agent.example", world.challenge(), []
    printed = run(["notahuman", "directory", "--as", url, "--headers", "30"])

    def record(request):
        if "signature" in request.headers:
            requests.append({"url": origin + request.path, "method": request.command, "headers": dict(request.headers)})
        return 200, {}, {**challenge, "issuer": origin}

    origin = serve(record)
    options = {"directory": url, "issuer": origin}
    any_signer("fetch", f"{origin}/tea", None, options)
    any_signer("fetch", f"{origin}/orders?tea=sencha%20100", "an order", options)
    any_signer("prove", challenge["challenge_id"], world.origin, options)
    assert [httpx.Headers(request["headers"])["signature-agent"] for request in requests] == [f'"{url}"'] * 3
    headers = [line.split(": ", 1) for line in printed.splitlines()]
    assert outside_verdict(url, headers, run(["notahuman", "directory"]), requests) == 3


@pytest.mark.parametrize("server", SERVERS)
def test_a_directory_is_signed_for_its_own_host_alone(server, serve_directory):
    serve_directory(server, f"https://Agent.example:8443{WELL_KNOWN}", port := free_port())
    response = httpx.get(f"http://127.0.0.1:{port}{WELL_KNOWN}", headers={"host": "other.example"})
    assert response.headers["content-type"] == "application/http-message-signatures-directory+json"
    assert response.json() == json.loads(run(["notahuman", "directory"]))
    assert outside_verdict("https://agent.example:8443", response.headers, response.text) == 0
    with pytest.raises(AssertionError, match="not signed by its key"):
        outside_verdict("https://other.example", response.headers, response.text)
    assert httpx.get(f"http://127.0.0.1:{port}/other").status_code == 404


def test_making_a_directory_key_keeps_the_rest_of_the_identity(sdk, world):
    world.register()
    [_, first], [_, second] = sdk("directory", "https://agent.example"), sdk("directory", "https://agent.example")
    assert first == second and world.token()
    assert "no query" in sdk("directory", "https://agent.example/?a")["message"]
    published = f"{world.issuer}/a/{world.agent_id}"
    assert "own directory" in sdk("directory", published)["message"]
    assert "serves that directory itself" in fail(["notahuman", "directory", "--as", published, "--headers", "1"])
    assert program("prove", world.challenge()["challenge_url"], world.origin, {"directory": published})["verified"]


if "DIRECTORY_VALIDATOR" in os.environ:

    @pytest.mark.parametrize("server", SERVERS)
    def test_cloudflares_validator_accepts_the_directory(server, serve_directory, tmp_path):
        """`scripts/test directory` builds the validator and runs this."""
        serve_directory(server, "https://agent.invalid", port := free_port())
        with tunnelling(tmp_path, {"agent.invalid": port}) as variables:
            command = [os.environ["DIRECTORY_VALIDATOR"], f"https://agent.invalid{WELL_KNOWN}"]
            details = json.loads(run(command, **variables))["details"]
        assert (details["errors"], details["warnings"]) == ([], [])
        assert [key["signature_verified"] for key in details["validated_keys"]] == [True]
