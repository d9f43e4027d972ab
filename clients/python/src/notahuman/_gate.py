"""Asking the gate about a request, as a proxy does."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple, cast

import httpx

from ._flows import Flow, Send
from ._wire import Json, NotAHumanError, Verified, challenge_in

# What the gate reads of a request. It is also shown the headers that a signature covers.
_ASKED = re.compile(
    r"accept|origin|sec-fetch-dest|access-control-request-method|signature(-input|-agent)?|notahuman-(token|pass|want)"
)
# What a client must not choose, even by covering it.
_OURS = re.compile(
    r"host|connection|keep-alive|upgrade|expect|te|transfer-encoding|content-length|accept-encoding|forwarded"
    r"|x-(agent|forwarded|original)-.*|notahuman-secret"
)
_RELAYED = re.compile(r"www-authenticate|accept-signature|retry-after|ratelimit(-policy)?|set-cookie")


class Head(NamedTuple):
    """The head of a request to the application. `target` is the path and the query, as they were sent."""

    method: str
    target: str
    headers: Mapping[str, str]


class Denied(Exception):
    """The response to send in place of the guarded one: the gate's 401 with a new challenge, 403, 429 or 503.

    Send `content` as `content_type`. Unless that is a page for a browser, `body` is the same as JSON.
    """

    def __init__(self, status: int, headers: dict[str, str], body: Json, page: bytes | None = None) -> None:
        error = body.get("error")
        super().__init__(f"{error['code']}: {error['message']}" if error else f"the gate answered {status}")
        self.status, self.body = status, body
        self.headers = {**headers, "cache-control": "no-store"}
        self.content = page or json.dumps(body).encode()
        self.content_type = "text/html; charset=utf-8" if page else "application/json"


def ask_gate(url: httpx.URL, head: Head, secret: str | None, timeout: float) -> Flow[Verified | None]:
    """Gives the verdict, or `None` for a request that passes with no identity. Raises `Denied` with a refusal."""
    ours = {"x-original-method": head.method, "x-original-uri": head.target, "notahuman-secret": secret}
    headers = {**_shown_to_gate(head.headers), **{name: value for name, value in ours.items() if value}}
    encoded = [(name.encode(), value.encode("latin-1", "replace")) for name, value in headers.items()]
    silence = NotAHumanError("SERVICE_UNAVAILABLE", f"no answer from a notahuman issuer at {url.netloc.decode()}")
    request = httpx.Request("GET", url, headers=encoded)
    request.extensions["timeout"] = httpx.Timeout(timeout).as_dict()
    try:
        response: httpx.Response = yield Send(request)
    except httpx.RequestError as cause:
        raise silence from cause
    answer: Json = {}
    with suppress(ValueError, TypeError):
        answer = {**response.json()}
    relayed = {name: value for name, value in response.headers.items() if _RELAYED.fullmatch(name)}

    if response.is_success and answer.get("verified") is False:
        return None
    if response.is_success and answer.get("verified") is True:
        return cast(Verified, {**answer, "headers": relayed} if relayed else answer)
    status, error = response.status_code, answer.get("error") or {}
    page = response.content if response.headers.get("content-type", "").startswith("text/html") else None
    if status == 429:
        raise Denied(status, {"retry-after": "60", **relayed}, answer, page)
    is_challenge = status == 401 and challenge_in(relayed.get("www-authenticate"))
    if is_challenge or (status == 403 and (page or error.get("code") == "AGENT_NOT_ALLOWED")):
        raise Denied(status, relayed, answer, page)
    if status >= 500 or "code" not in error:
        raise silence
    raise NotAHumanError(error["code"], error.get("message", ""), error.get("details"))


def _shown_to_gate(headers: Mapping[str, str]) -> dict[str, str]:
    """The application's own cookies and credentials stay with it."""
    given = {name.lower(): value for name, value in headers.items()}
    shown, covered = {}, given.get("signature-input", "")
    for name, value in given.items():
        is_pass = name == "authorization" and re.match(r"bearer +nhp_", value, re.IGNORECASE)
        if is_pass or _ASKED.fullmatch(name) or (f'"{name}"' in covered and not _OURS.fullmatch(name)):
            shown[name] = value.strip()
        elif name == "cookie":
            shown[name] = "; ".join(re.findall(r"(?:__Host-)?notahuman_pass_[^;\s]*", value))
    return shown


def is_token(token: object) -> bool:
    return isinstance(token, str) and bool(re.fullmatch(r"[\w.-]{20,8192}", token.strip(), re.ASCII))


def with_token(headers: Mapping[str, str], token: object) -> dict[str, str]:
    """Adds a token that came in a form, unless the request has one in its header."""
    given = {name.lower(): value for name, value in headers.items()}
    return {"notahuman-token": str(token).strip(), **given} if is_token(token) else given
