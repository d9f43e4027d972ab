"""A request that passes a gate: signed up front, or else by answering its 401."""

import time
from collections.abc import AsyncGenerator, Generator
from contextlib import suppress
from typing import TypedDict

import httpx

from ._flows import Flow, Send, pause, pause_async
from ._signed_request import may_sign_up_front, origin_of_url
from ._signer import Signer
from ._wire import Json, NotAHumanError, challenge_in, origin_of

# For how many seconds an origin that took no signature is sent none.
_UNSIGNED_FOR = 300
_MAX_ORIGINS = 1000
_PROOF_HEADERS = ("signature", "signature-input")


class AgentOptions(TypedDict, total=False):
    # Of several, the one whose key signs a request to an origin that is not known yet. A published agent also answers
    # it although it is not at a public HTTPS address.
    issuer: str | None
    # Sign as the agent whose key directory is at this URL.
    directory: str | None
    # After a 429 or 503 that says when to come back, a request is sent again, for up to this many seconds.
    max_wait: float


class Fetcher(Signer, httpx.Auth):
    def __init__(
        self, identity: Json, *, issuer: str | None = None, directory: str | None = None, max_wait: float = 0
    ) -> None:
        super().__init__(identity, issuer, directory)
        self._max_wait = max_wait
        # Each origin's issuer, the directory that answered it, and until when it is sent no signature.
        self._origins: dict[str, tuple[str, str | None, float]] = {}

    def sync_auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        request.read()
        flow = self._fetch(Send(request))
        with suppress(StopIteration):
            step = next(flow)
            while True:
                if isinstance(step, Send):
                    response = yield step.request
                    if step.is_to_issuer:
                        response.read()
                    step = flow.send(response)
                else:
                    pause(step)
                    step = next(flow)

    async def async_auth_flow(self, request: httpx.Request) -> AsyncGenerator[httpx.Request, httpx.Response]:
        await request.aread()
        flow = self._fetch(Send(request))
        with suppress(StopIteration):
            step = next(flow)
            while True:
                if isinstance(step, Send):
                    response = yield step.request
                    if step.is_to_issuer:
                        await response.aread()
                    step = flow.send(response)
                else:
                    await pause_async(step)
                    step = next(flow)

    def _fetch(self, send: Send) -> Flow[httpx.Response]:
        deadline = time.monotonic() + self._max_wait
        while True:
            outcome: httpx.Response | NotAHumanError
            try:
                outcome = yield from self._attempt(send)
            except NotAHumanError as refusal:
                outcome = refusal
            wait = _asked_wait(outcome)
            if wait is None or time.monotonic() + max(wait, 1) > deadline:
                if isinstance(outcome, NotAHumanError):
                    raise outcome
                return outcome
            yield max(wait, 1)

    def _attempt(self, send: Send) -> Flow[httpx.Response]:
        request, origin = send.request, origin_of_url(send.request.url)
        issuer, directory, unsigned_until = self._origins.get(origin, (self._usual_issuer, None, 0))
        is_wanted = time.monotonic() >= unsigned_until and not any(name in request.headers for name in _PROOF_HEADERS)
        signature: dict[str, str] = {}
        if is_wanted and may_sign_up_front(request.url):
            signature = yield from self._sign_request(request, issuer, directory)
        response: httpx.Response = yield send._replace(request=_with_headers(request, signature))
        challenge = challenge_in(response.headers.get("www-authenticate"))
        # A client that follows redirects may have been led to another origin, where its user did not ask to be known.
        if response.status_code != 401 or not challenge or origin_of_url(response.request.url) != origin:
            return response
        proved, directory = yield from self._prove(challenge, origin)

        if signature and "accept-signature" not in response.headers:
            unsigned_until = time.monotonic() + _UNSIGNED_FOR
        if len(self._origins) >= _MAX_ORIGINS:
            self._origins.clear()
        self._origins[origin] = (origin_of(challenge) if "://" in challenge else issuer, directory, unsigned_until)
        if response.request.url != request.url:
            request = response.request
            for name in signature:
                request.headers.pop(name, None)
        return (yield send._replace(request=_with_headers(request, {"notahuman-token": proved["token"]})))


def _with_headers(request: httpx.Request, more: dict[str, str]) -> httpx.Request:
    """A copy, so that a later try does not carry this one's proof."""
    headers = request.headers.copy()
    headers.update(more)
    copy = httpx.Request(
        request.method, request.url, headers=headers, stream=request.stream, extensions=request.extensions
    )
    copy.read()
    return copy


def _asked_wait(outcome: httpx.Response | NotAHumanError) -> int | None:
    """The seconds for which the site, or its issuer, has asked to be left alone."""
    if isinstance(outcome, httpx.Response):
        seconds = outcome.headers.get("retry-after", "").strip()
        return int(seconds) if outcome.status_code in (429, 503) and seconds.isdecimal() else None
    if outcome.code == "RATE_LIMITED":
        return (outcome.details or {}).get("retry_after", 60)
    if outcome.code == "SIGNATURE_AGENT_UNAVAILABLE":
        return (outcome.details or {}).get("retry_after")
    return 1 if outcome.code == "SERVICE_UNAVAILABLE" else None
