"""An agent, blocking or async."""

from typing import Any

import httpx

from . import _identity, _signer
from ._flows import Awaiting, Blocking
from ._identity import PathName
from ._wire import Json, Proved


class Agent(_signer.Signer, Blocking):
    def __init__(self, identity: Json) -> None:
        super().__init__(identity)
        self._client = httpx.Client(timeout=30)

    @classmethod
    def load(cls, path: PathName = None) -> "Agent":
        """The identity that the `notahuman` program uses, or the one in `path`."""
        return cls(_identity.load(path))

    @classmethod
    def register(
        cls, issuer: str, token: str, *, label: str | None = None, replace: bool = False, path: PathName = None
    ) -> "Agent":
        """Makes a key and registers it, or finishes a registration that was cut short."""
        with cls.load(path) as before:
            before._run(_signer.register(issuer, token, label, replace, path))
        return cls.load(path)

    def prove(self, challenge: str, *, origin: str) -> Proved:
        """Answers a challenge, given by URL or id. `origin` is the site that you know you are on."""
        return self._run(self._prove(challenge, origin))

    def fetch(self, url: str | httpx.URL, *, method: str = "GET", **options: Any) -> httpx.Response:
        """A request with httpx's options that answers a gate's 401. Redirects are returned and not followed."""
        request = self._client.build_request(method, url, **options)
        request.read()
        return self._run(self._fetch(request))


class AsyncAgent(_signer.Signer, Awaiting):
    """`Agent`, with `register`, `prove` and `fetch` to await."""

    def __init__(self, identity: Json) -> None:
        super().__init__(identity)
        self._client = httpx.AsyncClient(timeout=30)

    @classmethod
    def load(cls, path: PathName = None) -> "AsyncAgent":
        return cls(_identity.load(path))

    @classmethod
    async def register(
        cls, issuer: str, token: str, *, label: str | None = None, replace: bool = False, path: PathName = None
    ) -> "AsyncAgent":
        async with cls.load(path) as before:
            await before._run(_signer.register(issuer, token, label, replace, path))
        return cls.load(path)

    async def prove(self, challenge: str, *, origin: str) -> Proved:
        return await self._run(self._prove(challenge, origin))

    async def fetch(self, url: str | httpx.URL, *, method: str = "GET", **options: Any) -> httpx.Response:
        request = self._client.build_request(method, url, **options)
        await request.aread()
        return await self._run(self._fetch(request))
