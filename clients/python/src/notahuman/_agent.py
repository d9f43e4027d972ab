"""An agent, blocking or async."""

from typing import Any

import httpx
from typing_extensions import Self, Unpack

from . import _identity, _registration
from ._fetcher import AgentOptions, Fetcher
from ._flows import Awaiting, Blocking, Send, no_cookies
from ._identity import PathName
from ._proof import new_key
from ._published import parse_directory_url
from ._wire import Json, Proved
from ._workload import identity_of_process


class _Loadable(Fetcher):
    @classmethod
    def load(cls, path: PathName = None, **options: Unpack[AgentOptions]) -> Self:
        """The identity that the `notahuman` program uses, which may be a workload's; or the one in `path`."""
        return cls(_identity.load(path) if path else identity_of_process(), **options)

    @classmethod
    def init_directory(
        cls, directory: str, *, path: PathName = None, issuer: str | None = None, max_wait: float = 0
    ) -> Self:
        """An agent with no account, known by the directory that you serve at that URL.

        Its key is made and saved on first use.
        """
        directory, identity = parse_directory_url(directory), _identity.load(path)
        if not identity.get("directory_key"):
            with _identity.changing(path) as identity:
                identity["directory_key"] = identity.get("directory_key") or new_key()[0]
        return cls(identity, issuer=issuer, directory=directory, max_wait=max_wait)


class Agent(_Loadable, Blocking):
    """It is also an `httpx.Auth`, for a client of your own."""

    def __init__(self, identity: Json, **options: Unpack[AgentOptions]) -> None:
        super().__init__(identity, **options)
        self._client = httpx.Client(timeout=30, cookies=no_cookies())

    @classmethod
    def register(
        cls,
        issuer: str,
        token: str,
        *,
        label: str | None = None,
        replace: bool = False,
        retire: bool = False,
        path: PathName = None,
    ) -> "Agent":
        """Makes a key and registers it, or finishes a registration that was cut short.

        `replace` makes a new key although there is one. `retire` does too, and revokes the old one once the new works.
        """
        with cls({"issuers": {}}) as nobody:
            return cls(nobody._run(_registration.register(issuer, token, label, replace, retire, path)))

    def prove(self, challenge: str, *, origin: str) -> Proved:
        """Answers a challenge, given by URL or id. `origin` is the site that you know you are on."""
        return self._run(self._prove(challenge, origin))[0]

    def fetch(self, url: str | httpx.URL, *, method: str = "GET", **options: Any) -> httpx.Response:
        """A signed request with httpx's options, which also answers a gate's 401. Redirects are not followed."""
        send = _prepare(self._client, method, url, **options)
        send.request.read()
        return self._run(self._fetch(send))


class AsyncAgent(_Loadable, Awaiting):
    """`Agent`, with `register`, `prove` and `fetch` to await."""

    def __init__(self, identity: Json, **options: Unpack[AgentOptions]) -> None:
        super().__init__(identity, **options)
        self._client = httpx.AsyncClient(timeout=30, cookies=no_cookies())

    @classmethod
    async def register(
        cls,
        issuer: str,
        token: str,
        *,
        label: str | None = None,
        replace: bool = False,
        retire: bool = False,
        path: PathName = None,
    ) -> "AsyncAgent":
        async with cls({"issuers": {}}) as nobody:
            return cls(await nobody._run(_registration.register(issuer, token, label, replace, retire, path)))

    async def prove(self, challenge: str, *, origin: str) -> Proved:
        return (await self._run(self._prove(challenge, origin)))[0]

    async def fetch(self, url: str | httpx.URL, *, method: str = "GET", **options: Any) -> httpx.Response:
        send = _prepare(self._client, method, url, **options)
        await send.request.aread()
        return await self._run(self._fetch(send))


def _prepare(
    client: httpx.Client | httpx.AsyncClient,
    method: str,
    url: str | httpx.URL,
    *,
    auth: Any = None,
    follow_redirects: bool = False,
    **options: Any,
) -> Send:
    if follow_redirects:
        raise ValueError("`fetch` follows no redirect, as its proof would go along; fetch the `Location` yourself")
    return Send(client.build_request(method, url, **options), auth)
