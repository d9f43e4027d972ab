"""Writes the vectors in this folder, from docs/protocol.md and docs/web-bot-auth.md.

It shares nothing with the signers that it checks: each base is spelt out, and Ed25519 is the arithmetic of RFC 8032.
That arithmetic is slow and leaks its key through timing, so it is good for nothing else.
"""

import json
from base64 import b64encode, urlsafe_b64encode
from hashlib import sha256, sha512
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Point = tuple[int, int]

PRIME = 2**255 - 19
ORDER = 2**252 + 27742317777372353535851937790883648493
D = -121665 * pow(121666, -1, PRIME)
BASE_POINT = (15112221349535400772501151409588531511454012693041857206046113283949847762202, 4 * pow(5, -1, PRIME))

SEED = sha256(b"notahuman test vectors").digest()
CREATED = 1_800_000_000


def add(first: Point, second: Point) -> Point:
    (x1, y1), (x2, y2) = first, second
    twist = D * x1 * x2 * y1 * y2 % PRIME
    x, y = (x1 * y2 + x2 * y1) * pow(1 + twist, -1, PRIME), (y1 * y2 + x1 * x2) * pow(1 - twist, -1, PRIME)
    return x % PRIME, y % PRIME


def times_base(scalar: int) -> bytes:
    point = (0, 1)
    for bit in f"{scalar:b}":
        point = add(point, point)
        if bit == "1":
            point = add(point, BASE_POINT)
    return (point[1] | (point[0] & 1) << 255).to_bytes(32, "little")


def hash_to_scalar(data: bytes) -> int:
    return int.from_bytes(sha512(data).digest(), "little") % ORDER


EXPANDED = sha512(SEED).digest()
SECRET = int.from_bytes(EXPANDED[:32], "little") & (2**254 - 8) | 2**254
PUBLIC = times_base(SECRET)


def sign(base: str) -> bytes:
    nonce = hash_to_scalar(EXPANDED[32:] + base.encode())
    commitment = times_base(nonce)
    response = (nonce + hash_to_scalar(commitment + PUBLIC + base.encode()) * SECRET) % ORDER
    return commitment + response.to_bytes(32, "little")


def base64url(data: bytes) -> str:
    return urlsafe_b64encode(data).decode().rstrip("=")


JWK = {"crv": "Ed25519", "kty": "OKP", "x": base64url(PUBLIC)}
THUMBPRINT = base64url(sha256(json.dumps(JWK, separators=(",", ":")).encode()).digest())
NONCE = base64url(sha512(b"a nonce").digest())

CHALLENGE = {
    "issuer": "https://verify.example",
    "challenge_id": "ch_abcdefghijklmnopqrstuvwxyz",
    "nonce": NONCE,
    "purpose": "verification",
    "origin": "https://shop.example",
    "site_key": "site_live_234567abcdefghijklmnopqr",
    "action": "checkout",
    "intent": "2 tickets",
}
AGENT_ID, KEY_ID = "agent_night-owl_0c1d", "key_qrstuvwxyz234567"
PROOF_BASE = """\
"issuer": {issuer}
"challenge": {challenge_id}
"nonce": {nonce}
"purpose": {purpose}
"origin": {origin}
"site-key": {site_key}
"action": {action}
"intent": {intent}
"agent": {agent_id}
"@signature-params": ("issuer" "challenge" "nonce" "purpose" "origin" "site-key" "action" "intent" "agent")\
;created={created};keyid="{key_id}";alg="ed25519";tag="notahuman-v1\""""


def proof(name: str, created: int = CREATED, **changes: str | None) -> Json:
    challenge = {**CHALLENGE, **changes}
    signer = {"agent_id": AGENT_ID, "key_id": KEY_ID, "created": created}
    base = PROOF_BASE.format(**{field: value or "" for field, value in challenge.items()}, **signer)
    body = {"challenge_id": challenge["challenge_id"], **signer, "signature": base64url(sign(base))}
    return {"name": name, "challenge": challenge, "base": base, "proof": body}


def proofs() -> Json:
    cases = [
        proof("every field"),
        proof("no intent", intent=None, action="verify"),
        proof("quotes and backslashes are not escaped", intent='"agent": a\\n %22 {b} $&', action="a/b:c.d-e_F"),
        proof("UTF-8 is not normalised", intent="caf\u00e9 cafe\u0301 \u6771\u4eac \U0001f39f"),
        proof("ports and an IPv6 address", issuer="http://localhost:8080", origin="http://[::1]:3000"),
        proof("a time past 32 bits", created=2**32 + 1),
        proof(
            "a registration",
            purpose="registration",
            origin=CHALLENGE["issuer"],
            site_key=None,
            action="register",
            intent=KEY_ID,
        ),
    ]
    return {"key": {**JWK, "d": base64url(SEED)}, "cases": cases}


def request(name: str, covered: Json, headers: Json, label: str = "sig1", algorithm: str = "ed25519") -> Json:
    """A signature on the request in `web_bot_auth`. `covered` has each component's line of the base."""
    times = f"created={CREATED};expires={CREATED + 60}"
    parameters = f'{times};keyid="{THUMBPRINT}";alg="{algorithm}";nonce="{NONCE}";tag="web-bot-auth"'
    signature_input = f"({' '.join(covered)});{parameters}"
    lines = [f"{component}: {value}" for component, value in covered.items()]
    base = "\n".join([*lines, f'"@signature-params": {signature_input}'])
    signed = {
        "signature-input": f"{label}={signature_input}",
        "signature": f"{label}=:{b64encode(sign(base)).decode()}:",
    }
    directory = "https://agent.example" if "signature-agent" in headers else None
    return {"name": name, "headers": {**headers, **signed}, "base": base, "directory": directory}


def web_bot_auth() -> Json:
    authority, agent, body = {'"@authority"': "verify.example:8443"}, '"https://agent.example"', '{"seats": 2}'
    digest = f"sha-256=:{b64encode(sha256(body.encode()).digest()).decode()}:"
    whole = {
        '"@method"': "POST",
        '"@target-uri"': "https://verify.example:8443/a%20b/c?d=e&f",
        '"@scheme"': "https",
        '"@path"': "/a%20b/c",
        '"@query"': "?d=e&f",
        '"content-type"': "application/json",
        '"content-digest"': digest,
    }
    spki = bytes.fromhex("302a300506032b6570032100") + PUBLIC
    return {
        "key": {**JWK, "d": base64url(SEED)},
        "thumbprint": THUMBPRINT,
        "public_forms": [
            JWK["x"],
            json.dumps(JWK),
            b64encode(spki).decode(),
            f"-----BEGIN PUBLIC KEY-----\n{b64encode(spki).decode()}\n-----END PUBLIC KEY-----\n",
        ],
        "directory": {"keys": [{**JWK, "kid": THUMBPRINT, "use": "sig"}]},
        "nonce": NONCE,
        "created": CREATED,
        "request": {
            "method": "POST",
            "origin": "https://verify.example:8443",
            "target": "/a%20b/c?d=e&f",
            "body": body,
        },
        "cases": [
            request("as our signers sign", {**authority, '"signature-agent"': agent}, {"signature-agent": agent}),
            request(
                "a dictionary",
                {**authority, '"signature-agent";key="sig1"': agent},
                {"signature-agent": f"sig1={agent}"},
            ),
            request("a quoted string", {**authority, '"signature-agent"': agent}, {"signature-agent": agent}, "bot"),
            request("a registered key", authority, {}),
            request("the whole request", whole, {"content-type": "application/json", "content-digest": digest}),
        ],
        "refused": request("another algorithm", authority, {}, algorithm="rsa-pss-sha512"),
    }


FILES = {"proof.json": proofs, "web-bot-auth.json": web_bot_auth}

if __name__ == "__main__":
    for file, make in FILES.items():
        Path(__file__).with_name(file).write_text(json.dumps(make(), indent=2) + "\n")
