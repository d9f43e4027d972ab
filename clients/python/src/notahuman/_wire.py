"""What is said on the wire: origins, answers and errors."""

import re
from typing import Any, Literal

import httpx
from typing_extensions import NotRequired, TypedDict

Json = dict[str, Any]


class Subject(TypedDict):
    """Grant rights to the `id`, or to the `domain`, which is proven. Anyone can pick any name."""

    id: str
    name: str
    domain: str | None


class Circumstances(TypedDict):
    method: str
    verified_at: str
    challenge_id: str
    origin: str
    action: str
    intent: str | None


class Verified(TypedDict):
    verified: Literal[True]
    mode: Literal["live", "test"]
    agent: Subject
    verification: Circumstances
    expires_at: str
    # From a guard, under a quota: the `RateLimit` headers for your answer.
    headers: NotRequired[dict[str, str]]


class Proved(Verified):
    token: str


class NotAHumanError(Exception):
    """A refusal. `code` is the issuer's, or `UNSAFE`, `IDENTITY` or `SERVICE_UNAVAILABLE` from this package."""

    def __init__(self, code: str, message: str, details: Any = None) -> None:
        super().__init__(code, message, details)
        self.code, self.message, self.details = code, message, details

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


def is_loopback(host: str) -> bool:
    return bool(re.fullmatch(r"(.+\.)?localhost|127(\.\d+){3}|::1", host))


def challenge_in(offer: str | None) -> str | None:
    """The challenge's URL in a `WWW-Authenticate` value, which may offer other schemes too."""
    found = re.search(r'notahuman challenge="([^"]*)"', offer or "", re.IGNORECASE)
    return found[1] if found else None


def origin_of(text: str) -> str:
    """The origin of a URL, or of an origin as people type it. Without a scheme it is https, or http on this machine."""
    invalid = ValueError("expected an origin such as https://example.com")
    typed = text.strip()
    has_scheme = re.match(r"[^/?#]*://", typed)
    try:
        url = httpx.URL(typed if has_scheme else f"//{typed}")
    except (httpx.InvalidURL, UnicodeError):
        raise invalid from None
    host = url.raw_host.decode().lower().removesuffix(".")
    scheme = url.scheme or ("http" if is_loopback(host) else "https")
    default_port = {"http": 80, "https": 443}.get(scheme)
    if not default_port or url.userinfo or not re.fullmatch(r"[\w-]+(\.[\w-]+)*|[\da-f.]*:[\da-f:.]+", host):
        raise invalid
    host = f"[{host}]" if ":" in host else host
    return f"{scheme}://{host}" + ("" if url.port in (None, default_port) else f":{url.port}")
