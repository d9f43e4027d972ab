"""When a signer signs up front, what it signs, and when it waits."""

import asyncio
import json
from base64 import b64encode
from hashlib import sha256

import httpx
import notahuman
import pytest
from sdks import SDKS
from support import fail, run


@pytest.fixture
def application(world, serve):
    """A server behind the gate, and which proof each of its requests had."""
    proofs = []

    def answer(request):
        proofs.append(next((name for name in ("signature", "notahuman-token") if name in request.headers), None))
        if request.path == "/away":
            return 307, {"location": request.headers["x-to"]}, ""
        if digest := request.headers["content-digest"]:
            assert digest == f"sha-256=:{b64encode(sha256(request.body).digest()).decode()}:"
        status, headers, _ = world.guard(request, origin)
        return status, headers, request.headers.get("signature-input", "").partition(";")[0]

    origin = serve(answer)
    world.add_origin(origin)
    world.register()
    return origin, proofs


def by_program(name, url, value=None):
    """Those operations of an SDK that the program has too."""
    if name == "fetch":
        return [200, run(["notahuman", "fetch", url, *(["-d", value] if value else [])])]
    command = ["notahuman", "fetch", "-i", url, "-d", "an order", "--max-wait", str(value)]
    return int(run(command).split()[1] if value > 1 else fail(command).partition("answered ")[2][:3])


@pytest.fixture(params=[*SDKS, "program"])
def signer(request):
    return SDKS.get(request.param, by_program)


def test_signs_the_target_and_any_body(signer, application):
    (origin, proofs), covered = application, 'sig1=("@authority" "@method" "@path" "@query"'
    assert signer("fetch", f"{origin}/a%2Fb/é c?x=%20&y=é") == [200, f"{covered})"]
    assert signer("fetch", f"{origin}/?", "an order") == [200, f'{covered} "content-digest")']
    assert signer("fetch", f"{origin}/a%2Fb#c?d") == [200, f"{covered.replace('@query', '@target-uri')})"]
    assert proofs == ["signature"] * 3


def test_never_signs_what_would_be_a_visit(signer, application):
    origin, proofs = application
    assert signer("fetch", f"{origin}//API/v1/%76erify/ch_any")[0] == 200
    assert proofs == [None, "notahuman-token"]


def test_never_signs_plain_http_off_loopback(signer, world, serve, monkeypatch):
    world.register()
    # The name is never looked up: this proxy answers for it.
    monkeypatch.setenv("HTTP_PROXY", serve(lambda request: (200, {}, str("signature" in request.headers))))
    assert signer("fetch", "http://shop.invalid/") == [200, "False"]


def test_remembers_an_origin_that_takes_no_signature(sdk, world, application):
    origin, proofs = application
    world.set_policy("deny", {"effect": "allow", "methods": ["ed25519_challenge"]})
    assert sdk("fetch_each", origin, [{}, {}]) == [200, 200]
    assert proofs == ["signature", "notahuman-token", None, "notahuman-token"]


def test_with_two_issuers_signs_once_it_knows_the_origins(sdk, world, application):
    (origin, proofs), identity = application, json.loads(world.identity.read_text())
    key = {**identity["issuers"][world.issuer]["keys"][0], "private_key": "A" * 43}
    identity["issuers"] = {"https://another.invalid": {"keys": [key]}, **identity["issuers"]}
    world.identity.write_text(json.dumps(identity))
    assert sdk("fetch_each", origin, [{}, {}]) == [200, 200]
    assert by_program("fetch", origin)[0] == 200
    run(["notahuman", "fetch", origin, "--issuer", world.issuer])
    assert proofs == [None, "notahuman-token", "signature", None, "notahuman-token", "signature"]


@pytest.mark.parametrize(("max_wait", "status", "requests"), [(0, 429, 1), (60, 200, 3)])
def test_waits_within_its_bound_and_signs_again(signer, max_wait, status, requests, world, serve):
    world.register()
    statuses, seen = iter([429, 503, 200]), []
    url = serve(lambda request: seen.append(request) or (next(statuses), {"retry-after": "1"}, ""))
    assert signer("fetch_waiting", url, max_wait) == status
    assert len({request.headers["signature"] for request in seen}) == requests
    assert {request.body for request in seen} == {b"an order"}


def test_waits_for_a_directory_that_is_busy(signer, world, serve):
    world.register()
    busy = {"code": "SIGNATURE_AGENT_UNAVAILABLE", "message": "Try again in 1 s.", "details": {"retry_after": 1}}
    issuer = serve(lambda _: (502, {"content-type": "application/json"}, {"error": busy}))
    world.identity.write_text(world.identity.read_text().replace(world.issuer, issuer))
    offer = {"www-authenticate": f'NotAHuman challenge="{issuer}/c/ch_{"a" * 26}"'}
    answers = iter([(401, offer, ""), (200, {}, "")])
    assert signer("fetch_waiting", serve(lambda _: next(answers)), 60) == 200


def test_as_httpx_auth_it_follows_a_redirect_only_on_its_origin(world, application, serve):
    origin, proofs = application

    async def post(url, headers):
        async with (
            notahuman.AsyncAgent.load() as agent,
            httpx.AsyncClient(auth=agent, follow_redirects=True) as client,
        ):
            return (await client.post(url, content="an order", headers=headers)).status_code

    assert asyncio.run(post(f"{origin}/away", {"x-to": "/here"})) == 200
    assert proofs == ["signature", "signature", "notahuman-token"]
    assert asyncio.run(post(serve(lambda _: (307, {"location": origin}, "")), {})) == 401
