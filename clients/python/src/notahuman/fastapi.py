"""Guards for FastAPI routes."""

from collections.abc import Awaitable, Callable

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from ._site import AsyncSite, Denied
from ._wire import Verified


def require_agent(app: FastAPI, site: AsyncSite, *, action: str) -> Callable[[Request], Awaitable[Verified]]:
    """A dependency that lets only a proven agent through. It also teaches `app` to answer the others.

    The token is in the `NotAHuman-Token` header, or in the widget's `notahuman-response` field of a form.
    """

    @app.exception_handler(Denied)
    async def answer(_: Request, denied: Denied) -> JSONResponse:
        return JSONResponse(denied.body, denied.status, denied.headers)

    async def guard(request: Request) -> Verified:
        token = request.headers.get("notahuman-token") or (await request.form()).get("notahuman-response")
        return await site.guard(token, action=action)

    return guard
