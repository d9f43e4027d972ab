"""Web Bot Auth: signing a request up front, a challenge, or a key directory."""

import json
import re
import secrets
import time
from base64 import b64encode
from hashlib import sha256
from typing import NamedTuple

import httpx

from ._proof import base64url, private_key_of
from ._wire import Json, is_loopback, origin_of

_DIRECTORY_TAG = "http-message-signatures-directory"
DIRECTORY_TYPE = f"application/{_DIRECTORY_TAG}+json"
# A directory's signature begins this many seconds ago, for a verifier whose clock is behind.
_SKEW = 60
_DAY = 24 * 60 * 60


class DirectoryResponse(NamedTuple):
    content: bytes
    headers: dict[str, str]


def may_sign_up_front(url: httpx.URL) -> bool:
    """Over plain HTTP, anyone on the way could use the signature first; at `/api/v1/verify` it would count as a visit."""
    is_visit = re.match(r"/+api/+v1/+verify(/|$)", url.path, re.IGNORECASE)
    return (url.scheme == "https" or is_loopback(url.host)) and not is_visit


def origin_of_url(url: httpx.URL) -> str:
    return origin_of(f"{url.scheme}://{url.netloc.decode()}")


class BotKey:
    def __init__(self, key: Json) -> None:
        self._key = private_key_of(key)
        members = {"crv": "Ed25519", "kty": "OKP", "x": base64url(self._key.public_key().public_bytes_raw())}
        self.jwk = {**members, "kid": base64url(sha256(json.dumps(members, separators=(",", ":")).encode()).digest())}

    def sign_request(self, request: httpx.Request, directory: str | None) -> dict[str, str]:
        """The headers to add to a request whose body has been read. A registered key needs no `directory`."""
        origin, (path, mark, query) = origin_of_url(request.url), request.url.raw_path.decode().partition("?")
        derived = {"@authority": _authority(origin), "@method": request.method, "@path": path}
        # Cloudflare's library reads an absent `@query` as "", where the RFC has "?". The whole URI says the same to both.
        derived |= {"@query": f"?{query}"} if mark else {"@target-uri": origin + path}
        headers = {"content-digest": f"sha-256={_bytes(sha256(request.content).digest())}"} if request.content else {}
        headers |= {"signature-agent": f'"{directory}"'} if directory else {}
        return self._sign_headers(derived, headers, b64encode(secrets.token_bytes(64)).decode())

    def sign_challenge(self, issuer: str, directory: str, nonce: str) -> dict[str, str]:
        """`Signature-Agent` is a quoted string, as Cloudflare takes no other form."""
        return self._sign_headers({"@authority": _authority(issuer)}, {"signature-agent": f'"{directory}"'}, nonce)

    def sign_directory(self, directory: str) -> DirectoryResponse:
        """The URL is configured, or anyone could get a signature that claims this key for a host of their own."""
        now, components = int(time.time()), {'"@authority";req': _authority(directory)}
        signature = self._sign(components, now - _SKEW, now + _DAY, f'tag="{_DIRECTORY_TAG}"')
        content = json.dumps({"keys": [{**self.jwk, "use": "sig", "alg": "EdDSA"}]}).encode()
        return DirectoryResponse(content, {"content-type": DIRECTORY_TYPE, "cache-control": "max-age=300", **signature})

    def _sign_headers(self, derived: dict[str, str], headers: dict[str, str], nonce: str) -> dict[str, str]:
        now, components = int(time.time()), {f'"{name}"': value for name, value in (derived | headers).items()}
        return headers | self._sign(components, now, now + 60, f'nonce="{nonce}";tag="web-bot-auth"')

    def _sign(self, components: dict[str, str], created: int, expires: int, purpose: str) -> dict[str, str]:
        parameters = (
            f'({" ".join(components)});created={created};expires={expires};keyid="{self.jwk["kid"]}";alg="ed25519";'
            + purpose
        )
        lines = [f"{name}: {value}" for name, value in {**components, '"@signature-params"': parameters}.items()]
        signature = self._key.sign("\n".join(lines).encode())
        return {"signature-input": f"sig1={parameters}", "signature": f"sig1={_bytes(signature)}"}


def _authority(url: str) -> str:
    return origin_of(url).partition("://")[2]


def _bytes(data: bytes) -> str:
    """As a structured field."""
    return f":{b64encode(data).decode()}:"
