"""Signers with no identity file, that have only their platform's token."""

import json
import time
from datetime import UTC, datetime

import httpx
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from notahuman._proof import base64url
from signers import mcp_session
from support import fail, run

PLATFORM, SUBJECT = "https://platform.invalid", "system:serviceaccount:shop:buyer"


class Platform:
    """The trust has its key, so the issuer fetches nothing."""

    def __init__(self, world, file):
        self.world, self.file, self.key = world, file, Ed25519PrivateKey.generate()
        self.trust()

    def trust(self):
        jwk = {"kty": "OKP", "crv": "Ed25519", "kid": "1", "x": base64url(self.key.public_key().public_bytes_raw())}
        trust = {"issuer": PLATFORM, "subject": SUBJECT, "jwks": {"keys": [jwk]}}
        self.trust_id = self.world.post(f"/agents/{self.world.agent_id}/trusts", trust)["trust"]["id"]

    def token(self, **claims):
        usual = {"iss": PLATFORM, "sub": SUBJECT, "aud": self.world.issuer, "exp": int(time.time()) + 600}
        signed = ".".join(
            base64url(json.dumps(part).encode()) for part in [{"alg": "EdDSA", "kid": "1"}, usual | claims]
        )
        return f"{signed}.{base64url(self.key.sign(signed.encode()))}"


@pytest.fixture
def platform(world, tmp_path, monkeypatch):
    platform = Platform(world, tmp_path / "token")
    platform.file.write_text(platform.token() + "\r\n")
    monkeypatch.setenv("NOTAHUMAN_ISSUER", f" {world.issuer}/")
    monkeypatch.setenv("NOTAHUMAN_AGENT_ID", world.agent_id.upper())
    monkeypatch.setenv("NOTAHUMAN_WORKLOAD_TOKEN_FILE", str(platform.file))
    return platform


@pytest.fixture
def application(world, serve):
    """A server behind the gate, the key that signed each of its requests, and what it does before it answers them."""
    keys, actions = [], []

    def answer(request):
        keys.append(request.headers.get("signature-input", "").partition('keyid="')[2][:43])
        verdict = (200, {}, "") if request.path == "/open" else world.guard(request, origin)
        if actions:
            actions.pop(0)()
        return verdict

    origin = serve(answer)
    world.add_origin(origin)
    return origin, keys, actions


@pytest.fixture
def shorten_keys(serve, monkeypatch):
    """Tells signers that their keys end after so many seconds."""

    def start(life):
        def proxy(request):
            answer = direct.request(request.command, request.path, content=request.body, headers=dict(request.headers))
            if not request.path.endswith("/registration/keys") or answer.is_error:
                return answer.status_code, {}, answer.content
            made = answer.json()
            end = datetime.fromtimestamp(made["challenge"]["created_at"] + life, UTC)
            return 201, {}, {**made, "key": {**made["key"], "expires_at": end.isoformat()}}

        monkeypatch.setenv("HTTP_PROXY", serve(proxy))

    with httpx.Client(trust_env=False) as direct:
        # The application's own question must not go through the proxy.
        monkeypatch.setattr(httpx, "get", direct.get)
        yield start


def test_passes_the_gate_and_a_challenge_and_stores_nothing(any_signer, world, platform, application):
    assert any_signer("fetch", application[0]) == [200, f"{world.agent_id} web_bot_auth"]
    assert any_signer("prove", world.challenge()["challenge_id"], world.origin)["agent"]["id"] == world.agent_id
    assert [path.name for path in world.identity.parent.iterdir()] == ["token"]


def test_asks_github_actions_for_its_token(any_signer, world, platform, application, serve, monkeypatch):
    def github(request):
        query = httpx.URL(request.path).params
        if (request.headers["authorization"], query["api-version"]) != ("Bearer hush", "2.0"):
            return 401, {}, ""
        return 200, {}, {"value": platform.token(aud=query["audience"])}

    monkeypatch.delenv("NOTAHUMAN_WORKLOAD_TOKEN_FILE")
    assert "id-token: write" in any_signer("fetch", application[0])["message"]
    monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_URL", f"{serve(github)}/token?api-version=2.0")
    monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "stale")
    assert "GitHub Actions' answer (401)" in any_signer("fetch", application[0])["message"]
    monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "hush")
    assert any_signer("fetch", application[0]) == [200, f"{world.agent_id} web_bot_auth"]


def test_names_what_is_wrong_and_not_the_token(any_signer, platform, application, monkeypatch):
    def complaint():
        return any_signer("fetch", application[0])["message"]

    platform.file.write_text(token := platform.token(sub="system:serviceaccount:shop:other"))
    assert "WORKLOAD_TOKEN_INVALID" in (message := complaint()) and token not in message
    platform.file.write_text("hush\nhush")
    assert f"{platform.file} does not hold a JWT" in complaint()
    platform.file.unlink()
    assert f"cannot read {platform.file}" in complaint()
    monkeypatch.delenv("NOTAHUMAN_ISSUER")
    assert "a workload needs NOTAHUMAN_ISSUER" in complaint()
    assert application[1] == []


def test_callers_share_one_key(sdk, platform, application):
    origin, keys, _ = application
    assert sdk("fetch_at_once", origin, 4) == [200] * 4
    assert len(set(keys)) == 1


def test_renews_before_the_end_and_outlasts_a_failure(sdk, platform, application, shorten_keys):
    origin, keys, actions = application
    shorten_keys(288)
    actions += [lambda: None, lambda: platform.file.write_text(""), lambda: platform.file.write_text(platform.token())]
    # It renews from 240 s on, and after a failure waits for 30 s. A proof's clock may be this far ahead; a gate's may not.
    assert sdk("fetch_later", f"{origin}/open", [0, 150, 241, 242, 280]) == [200] * 5
    assert [key == keys[0] for key in keys] == [True, True, True, True, False]


def test_mcp_renews_with_a_newer_token(platform, application, shorten_keys):
    origin, keys, actions = application
    shorten_keys(1)
    actions += [lambda: None, lambda: platform.file.write_text(platform.token(aud="another")) and time.sleep(1)]
    first, second, third = mcp_session(*[["fetch", {"url": origin}]] * 3)
    assert (first["status"], second["status"], len(set(keys))) == (200, 200, 2)
    assert "WORKLOAD_TOKEN_INVALID" in third["message"]


def test_gets_a_new_key_after_its_trust_is_replaced(world, platform, application):
    origin, _, actions = application

    def replace_trust():
        world.api.delete(f"/agents/{world.agent_id}/trusts/{platform.trust_id}").raise_for_status()
        platform.trust()

    actions.append(replace_trust)
    first, second, third = mcp_session(*[["fetch", {"url": origin}]] * 3)
    assert (first["status"], "KEY_REVOKED" in second["message"], third["status"]) == (200, True, 200)


def test_the_program_says_who_it_is_and_gives_out_no_key(world, platform):
    assert run(["notahuman", "whoami"]).startswith(f"{world.agent_id} at {world.issuer}")
    assert "lives in memory" in fail(["notahuman", "oauth-client", "--private-key", "jwk"])
