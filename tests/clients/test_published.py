"""An agent that is registered at one deployment, at the gate and the widget of another."""

import json
import os
import socket

import httpx
import pytest
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from notahuman._proof import base64url
from notahuman._published import is_public_https
from playwright.sync_api import sync_playwright
from signers import SIGNERS, mcp_session, program
from support import ROOT, World, deployed, free_port, new_world, proxying, run, running, script
from tunnel import tunnelling

AWAY = "https://away.invalid"


@pytest.fixture(scope="module")
def second_deployment(issuer, tmp_path_factory):
    with deployed(f"PUBLIC_URL={AWAY}", f"OUTBOUND_ALLOW={issuer}") as deployment:
        ports = {"away.invalid": httpx.URL(deployment["issuer"]).port}
        with (
            tunnelling(tmp_path_factory.mktemp("tunnel"), ports) as variables,
            # The tests' sites all belong to one account, as sign-ups from one network are limited.
            new_world(deployment["issuer"], None) as first,
        ):
            yield first, variables


@pytest.fixture
def away(world, second_deployment, monkeypatch, tmp_path):
    """A site at the other deployment, which the agent knows only as a public HTTPS address."""
    first, variables = second_deployment
    browser = tmp_path / "chromium"
    flags = f"--ignore-certificate-errors --proxy-server=https={variables['HTTPS_PROXY']}"
    browser.write_text(f'#!/bin/sh\nexec "{os.environ["CHROMIUM"]}" {flags} "$@"\n')
    browser.chmod(0o755)
    for name, value in {**variables, "CHROMIUM": str(browser)}.items():
        monkeypatch.setenv(name, value)
    look_up = socket.getaddrinfo
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda host, *more: [] if str(host).endswith(".invalid") else look_up(host, *more)
    )
    return World(first.issuer, first.api, None)


@pytest.fixture
def application(away, serve):
    """A server behind the other gate, and what each of its requests had as `Signature-Agent`, or else as proof."""
    proofs = []

    def answer(request):
        proof = next((name for name in ("signature", "notahuman-token") if name in request.headers), None)
        proofs.append(request.headers.get("signature-agent", proof))
        return away.guard(request, origin)

    origin = serve(answer)
    away.add_origin(origin)
    return origin, proofs


def test_passes_once_published_without_registering_again(any_signer, world, application):
    origin, proofs = application
    world.register()
    assert f"not registered at {AWAY}; have its owner publish it" in any_signer("fetch", origin)["message"]
    url = world.publish()
    assert any_signer("fetch", origin, "an order") == [200, f"{url} web_bot_auth"]
    assert proofs == ["signature", "signature", "notahuman-token"]

    assert f"published as {url}" in run(["notahuman", "whoami", "--refresh"])
    assert any_signer("fetch", origin) == [200, f"{url} web_bot_auth"]
    world.publish(False)
    assert "published" not in run(["notahuman", "whoami", "--refresh"])
    assert "not registered" in any_signer("fetch", origin)["message"]
    assert proofs[3:] == [f'"{url}"', "signature"]


def test_signs_up_front_once_an_origin_is_known(sdk, world, application):
    origin, proofs = application
    world.register()
    url = world.publish()
    assert sdk("fetch_each", origin, [{}, {}]) == [200, 200]
    assert proofs == ["signature", "notahuman-token", f'"{url}"']


def test_mcp_signs_up_front_once_an_origin_is_known(world, application):
    origin, proofs = application
    world.register()
    url = world.publish()
    assert [answer["status"] for answer in mcp_session(*[["fetch", {"url": origin}]] * 2)] == [200, 200]
    assert proofs == ["signature", "notahuman-token", f'"{url}"']


def test_learns_at_registration_and_is_known_where_nothing_is_asked(world, away, tmp_path):
    url, port = world.publish(), free_port()
    with (
        running(script("tests/clients/gated_app.js"), f"http://127.0.0.1:{port}", PORT=str(port)),
        proxying("nginx", away, tmp_path, port, optional=True),
    ):
        for name in ["js", "python", "program"]:
            world.identity.unlink(missing_ok=True)
            if name == "program":
                world.register()
            else:
                assert SIGNERS[name]("register", world.issuer, world.registration_token())[0]["directory_url"] == url
            assert json.loads(world.identity.read_text())["directory_urls"] == [url]
        for signer in SIGNERS.values():
            assert signer("fetch", away.origin) == [200, f"{url} web_bot_auth"]


def test_keeps_its_id_at_home(any_signer, world, serve):
    world.publish()
    world.register()
    origin = serve(lambda request: world.guard(request, origin))
    world.add_origin(origin)
    assert any_signer("fetch", origin) == [200, f"{world.agent_id} web_bot_auth"]


def test_buys_through_the_other_widget(world, away):
    world.register()
    sold = f"Sold to {world.publish()}."
    settings = {**away.environment(), "NOTAHUMAN_ISSUER": AWAY}
    with running(script("examples/shop/server.js"), away.origin, **settings):
        for agent in ["examples/shop/agent.js", "examples/shop/agent.py"]:
            assert run([*script(agent), away.origin]).strip() == sold
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=os.environ["CHROMIUM"]).new_page()
            for name in ["program", "mcp"]:
                page.goto(away.origin)
                link = page.locator('[data-status="pending"][data-challenge-url]').get_attribute("data-challenge-url")
                assert SIGNERS[name]("prove", link, away.origin)["verified"]
                page.locator('[data-status="verified"]').wait_for()
                page.get_by_role("button", name="Buy").click()
                assert page.inner_text("#receipt") == sold


def test_checks_the_origin_and_stops_when_revoked_at_home(any_signer, world, away):
    world.register()
    world.publish()
    challenge = away.challenge()
    assert (
        f"is for {away.origin}" in any_signer("prove", challenge["challenge_url"], "https://other.example")["message"]
    )
    world.post(f"/agents/{world.agent_id}/revoke")
    assert "not registered" in any_signer("prove", challenge["challenge_url"], away.origin)["message"]
    assert away.status(challenge) == "PENDING"


def test_answers_an_issuer_on_its_own_network_only_by_name(any_signer, world, serve):
    world.register()
    url, challenge, seen = world.publish(), world.challenge(), []
    verification = program("prove", world.challenge()["challenge_url"], world.origin)
    nonces = iter([challenge["nonce"], 'a";tag="other'])

    def answer(request):
        seen.append(request)
        return 200, {}, verification if request.body else {**challenge, "issuer": inside, "nonce": next(nonces)}

    inside = serve(answer)
    link = f"{inside}/c/{challenge['challenge_id']}"
    for typed in [link, link.replace("http:", "https:")]:
        assert "nor at a public HTTPS address" in any_signer("prove", typed, world.origin)["message"]
    assert seen == []
    assert any_signer("prove", link, world.origin, {"issuer": inside})["verified"]
    assert seen[1].headers["signature-agent"] == f'"{url}"'
    assert json.loads(seen[1].body) == {"challenge_id": challenge["challenge_id"]}
    assert "nonce" in any_signer("prove", link, world.origin, {"issuer": inside})["message"]
    assert len(seen) == 3


def test_the_sdks_judge_addresses_as_the_program_does():
    """A literal address is judged with no lookup and no connection."""
    cases = json.loads((ROOT / "tests/vectors/issuers.json").read_text())
    assert {origin: is_public_https(origin) for origin in cases} == cases
    code = f"""import {{ isPublicHttps }} from {json.dumps(str(ROOT / "clients/js/src/published.js"))};
        console.log(JSON.stringify(await Promise.all({json.dumps(list(cases))}.map(isPublicHttps))));"""
    assert json.loads(run(["node", "--input-type=module", "--eval", code])) == list(cases.values())


def test_prints_what_an_oauth_client_needs(world):
    def printed(*flags):
        return run(["notahuman", "oauth-client", *flags]).strip()

    world.register()
    url = world.publish()
    assert [printed(), printed("--issuer", world.issuer), printed("--issuer", AWAY)] == [*[world.agent_id] * 2, url]
    jwk, pem = json.loads(printed("--private-key", "jwk")), printed("--private-key", "PEM", "--issuer", AWAY)
    key, [public] = load_pem_private_key(pem.encode(), None), httpx.get(url).json()["keys"]
    assert (jwk["d"], jwk["x"]) == (base64url(key.private_bytes_raw()), base64url(key.public_key().public_bytes_raw()))
    assert jwk["x"] == public["x"]

    [own] = json.loads(run(["notahuman", "directory"]))["keys"]
    assert printed("--as", "https://agent.example/") == "https://agent.example"
    assert json.loads(printed("--as", "https://agent.example", "--private-key", "jwk")).items() > own.items()
