"""Logic is written once, as a generator that yields requests to send and pauses to take; two drivers run it."""

import logging
import re
import time
from collections.abc import Callable, Generator
from concurrent.futures import Future
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any, NamedTuple, TypeVar

import anyio
import anyio.to_thread
import httpx
from typing_extensions import Self

from ._wire import Json, NotAHumanError


class Send(NamedTuple):
    """httpx takes `auth` when it sends a request, and not when it builds one."""

    request: httpx.Request
    auth: Any = None
    is_to_issuer: bool = False


T = TypeVar("T")
# Seconds to wait, or a call that blocks.
Pause = float | Callable[[], None]
Flow = Generator[Send | Pause, Any, T]


def _hide_challenge_ids(record: logging.LogRecord) -> bool:
    """httpx logs each URL, and whoever holds a challenge's id can fetch its token."""
    hidden, count = re.subn(r"(/challenges/ch_[a-z2-7]{5})[a-z2-7]{21}", r"\1...", record.getMessage())
    if count:
        record.msg, record.args = hidden, ()
    return True


logging.getLogger("httpx").addFilter(_hide_challenge_ids)


def no_cookies() -> CookieJar:
    """A jar that keeps nothing. One client serves many end users, and must not send one's cookies for the next."""
    return CookieJar(DefaultCookiePolicy(allowed_domains=[]))


def pause(step: Pause) -> None:
    if callable(step):
        step()
    else:
        time.sleep(step)


async def pause_async(step: Pause) -> None:
    if callable(step):
        await anyio.to_thread.run_sync(lambda _: step(), None)
    else:
        await anyio.sleep(step)


def blocking(function: Callable[[], T]) -> Flow[T]:
    """Calls `function`, off the event loop if there is one."""
    outcome: Future[T] = Future()

    def settle() -> None:
        try:
            outcome.set_result(function())
        except (NotAHumanError, OSError, ValueError) as error:
            outcome.set_exception(error)

    yield settle
    return outcome.result()


def call(issuer: str, path: str, body: Json | None = None, headers: dict[str, str] | None = None) -> Flow[Json]:
    """A GET, or with a body a POST, of a path under `/api/v1`."""
    return ask(issuer, f"/api/v1{path}", body, headers)


def ask(
    issuer: str, path: str, body: Json | None, headers: dict[str, str] | None, not_found: Json | None = None
) -> Flow[Json]:
    """Whatever is not a clear answer from an issuer is `SERVICE_UNAVAILABLE`. A 404 gives `not_found`, if there is one."""
    timeout = {"timeout": httpx.Timeout(5).as_dict()}
    method = "GET" if body is None else "POST"
    try:
        request = httpx.Request(method, issuer + path, json=body, headers=headers, extensions=timeout)
        response = yield Send(request, is_to_issuer=True)
        if not_found and response.status_code == 404:
            return not_found
        answer = {**response.json()}
        if response.is_success:
            return answer
        refusal = NotAHumanError(answer["error"]["code"], answer["error"]["message"], answer["error"].get("details"))
    except (httpx.RequestError, ValueError, KeyError, TypeError) as cause:
        raise NotAHumanError("SERVICE_UNAVAILABLE", f"no answer from a notahuman issuer at {issuer}") from cause
    raise refusal


class Blocking:
    _client: httpx.Client

    def _run(self, flow: Flow[T]) -> T:
        try:
            step = next(flow)
            while True:
                if not isinstance(step, Send):
                    pause(step)
                    step = next(flow)
                    continue
                try:
                    step = flow.send(self._client.send(step.request, auth=step.auth))
                except httpx.RequestError as error:
                    step = flow.throw(error)
        except StopIteration as done:
            return done.value

    def close(self) -> None:
        self._client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Awaiting:
    _client: httpx.AsyncClient

    async def _run(self, flow: Flow[T]) -> T:
        try:
            step = next(flow)
            while True:
                if not isinstance(step, Send):
                    await pause_async(step)
                    step = next(flow)
                    continue
                try:
                    step = flow.send(await self._client.send(step.request, auth=step.auth))
                except httpx.RequestError as error:
                    step = flow.throw(error)
        except StopIteration as done:
            return done.value

    async def aclose(self) -> None:
        await self._client.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
