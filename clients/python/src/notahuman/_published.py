"""Published identities: an issuer serves an agent's keys as a directory, whose URL is the agent's id elsewhere."""

import re
import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from ._flows import Flow, ask
from ._signed_request import DIRECTORY_TYPE, BotKey
from ._wire import Json, is_loopback, origin_of

_PRIVATE_RANGES = (
    "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.168.0.0/16 "
    "198.18.0.0/15 224.0.0.0/3"
)


def is_public_https(origin: str) -> bool:
    """Whether an issuer that a stranger has named is on the internet, and not on the agent's own network. It blocks.

    The connection is not tied to this lookup, and need not be: a host inside has no certificate for a stranger's name.
    A name that is unknown here passes, as only a proxy can then reach it.
    """
    url = urlsplit(origin)
    if url.scheme != "https" or is_loopback(url.hostname or ""):
        return False
    try:
        found = socket.getaddrinfo(url.hostname, None)
    except (OSError, UnicodeError):
        found = []
    return all(_is_public(ip_address(address[0])) for *_, address in found)


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv4Address):
        return not any(address in ip_network(private) for private in _PRIVATE_RANGES.split())
    # With NAT64, a gateway connects to the IPv4 address inside.
    if address.ipv4_mapped or address in ip_network("64:ff9b::/96"):
        return _is_public(IPv4Address(address.packed[-4:]))
    return address in ip_network("2000::/3")


def directory_url(issuer: str, key: Json) -> str:
    """Where `issuer` would publish the agent. It is never taken from an answer, so no issuer can name another's."""
    return f"{issuer}/a/{key['agent_id']}"


def publishes(issuer: str, key: Json) -> Flow[bool]:
    """Whether the agent's directory at `issuer` has `key` now."""
    answer = yield from ask(issuer, directory_url("", key), None, {"accept": DIRECTORY_TYPE}, not_found={"keys": []})
    return BotKey(key).jwk["x"] in [jwk.get("x") for jwk in answer.get("keys", [])]


def parse_directory_url(text: str) -> str:
    """A directory's URL as people type it. The well-known one is named by its origin."""
    url = urlsplit(text.strip())
    if not url.netloc or url.query or url.fragment or re.search(r'[^!-~]|["\\]', url.path):
        raise ValueError("a key directory is an https:// URL with no query")
    path = re.sub("/+", "/", url.path).removesuffix("/")
    return origin_of(text) + ("" if path.lower() == "/.well-known/http-message-signatures-directory" else path)
