"""Who an agent is at each issuer, and answering a challenge.

Anyone can make a challenge for any site and show it to an agent, so this builds the base itself, refuses a challenge for
any origin but the one that it is on, and shows an issuer that its user did not set up only a published identity.
"""

import re
from typing import cast

import httpx

from ._challenge import read_challenge, unsafe
from ._flows import Flow, blocking, call
from ._proof import sign_proof
from ._published import directory_url, is_public_https, parse_directory_url, publishes
from ._signed_request import BotKey, DirectoryResponse
from ._wire import Json, NotAHumanError, Proved, origin_of
from ._workload import Workload


class Signer:
    def __init__(self, identity: Json, issuer: str | None, directory: str | None) -> None:
        self._keys: dict[str, Json] = {}
        for typed, entry in identity["issuers"].items():
            newest = {key["state"]: key for key in entry["keys"]}
            # The issuer may well have activated a key whose answer never came.
            if key := newest.get("active") or newest.get("unconfirmed"):
                self._keys[origin_of(typed)] = key
        self._own_key = {"private_key": seed} if (seed := identity.get("directory_key")) else None
        self._workload: Workload | None = identity.get("workload")
        self._published: list[str] = identity.get("directory_urls", [])
        self._imported: tuple[Json, BotKey] | None = None
        self._named_issuer = origin_of(issuer) if issuer else None
        # Of several issuers' keys, one that an origin cannot check would only tell it who the agent is elsewhere.
        only = self._workload.issuer if self._workload else next(iter(self._keys)) if len(self._keys) == 1 else ""
        self._usual_issuer = self._named_issuer or only
        self._directory = parse_directory_url(directory) if directory else None
        if self._directory:
            self._key_in(self._directory)

    def whoami(self) -> list[Json]:
        """Who this is at each issuer."""
        keys = self._keys
        if self._workload:
            keys = {self._workload.issuer: {"agent_id": self._workload.agent_id, "key_id": None, "state": "workload"}}
        public = ("agent_id", "key_id", "state")
        return [
            {"issuer": issuer, **{name: key[name] for name in public}, "directory_url": self._published_at(issuer, key)}
            for issuer, key in keys.items()
        ]

    def directory_response(self) -> DirectoryResponse:
        """The signed answer to a request for the agent's own directory. It is good for a day: make one for each."""
        if not self._directory or not self._own_key or self._registered_key_in(self._directory):
            raise ValueError("pass `directory`, the URL at which you serve the agent's own directory")
        return self._import(self._own_key).sign_directory(self._directory)

    def _prove(self, challenge: str, origin: str) -> Flow[tuple[Proved, str | None]]:
        """Also gives the directory that the agent was known by, if any."""
        origin = origin_of(origin)
        reference = re.fullmatch(r"(https?://[^?#]+/)?(ch_[a-z2-7]{26})/?([?#].*)?", challenge.strip().lower())
        if not reference:
            raise unsafe("that is neither a challenge's id (ch_...) nor its URL")
        link, challenge_id, _ = reference.groups()
        issuer = origin_of(link) if link else self._usual_issuer
        if not issuer and (self._keys or self._directory):
            raise unsafe("an id does not say which issuer it is from; pass its URL")
        if not issuer:
            raise NotAHumanError("IDENTITY", "this identity is not registered at any issuer")

        key = yield from self._key_at(issuer)
        if key and not self._directory:
            terms = yield from _read_terms(issuer, challenge_id, origin)
            try:
                return cast(Proved, (yield from call(issuer, "/verify", sign_proof(terms, key)))), None
            except NotAHumanError as refusal:
                if self._workload:
                    self._workload.note_refusal(key, refusal)
                raise
        directory = self._directory or (yield from self._find_published(issuer))
        # Otherwise a link could send the agent to any service on its own network.
        if not key and issuer != self._named_issuer and not (yield from blocking(lambda: is_public_https(issuer))):
            raise unsafe(
                f"{issuer} is not one of your issuers, nor at a public HTTPS address; "
                "if you trust it, name it as `issuer`"
            )
        nonce = str((yield from _read_terms(issuer, challenge_id, origin)).get("nonce", ""))
        if not re.fullmatch(r"[\w+/=-]+", nonce, re.ASCII):
            raise unsafe("the challenge's nonce cannot be put in a header")
        headers = self._import(self._key_in(directory)).sign_challenge(issuer, directory, nonce)
        return cast(Proved, (yield from call(issuer, "/verify", {"challenge_id": challenge_id}, headers))), directory

    def _sign_request(self, request: httpx.Request, issuer: str, directory: str | None) -> Flow[dict[str, str]]:
        """No headers, if there is no key for `issuer`. `directory` is what answered the origin's last challenge."""
        if not self._directory and (key := (yield from self._key_at(issuer))):
            return self._import(key).sign_request(request, self._published_at(issuer, key))
        published = directory or next(filter(self._registered_key_in, self._published), None)
        directory = self._directory or (published if issuer else None)
        return self._import(self._key_in(directory)).sign_request(request, directory) if directory else {}

    def _key_at(self, issuer: str) -> Flow[Json | None]:
        if self._workload and self._workload.issuer == issuer:
            return (yield from self._workload.key())
        return self._keys.get(issuer)

    def _published_at(self, issuer: str, key: Json) -> str | None:
        return url if (url := directory_url(issuer, key)) in self._published else None

    def _registered_key_in(self, directory: str) -> Json | None:
        return next((key for issuer, key in self._keys.items() if directory_url(issuer, key) == directory), None)

    def _key_in(self, directory: str) -> Json:
        if key := self._registered_key_in(directory) or self._own_key:
            return key
        raise NotAHumanError("IDENTITY", "there is no directory key yet; call `Agent.init_directory`")

    def _import(self, key: Json) -> BotKey:
        """The last one is kept, as reading a key costs as much as signing with it."""
        if not (imported := self._imported) or imported[0] is not key:
            imported = self._imported = (key, BotKey(key))
        return imported[1]

    def _find_published(self, elsewhere: str) -> Flow[str]:
        """The agent's own issuers are asked, as its owner may publish or withdraw it at any time.

        For one that does not answer, the identity's word stands.
        """
        advice = "have its owner publish it, or register there"
        if self._workload:
            advice = "a workload's key works only at its own issuer"
        failure = NotAHumanError("IDENTITY", f"this identity is not registered at {elsewhere}; {advice}")
        for issuer, key in self._keys.items():
            try:
                is_published = yield from publishes(issuer, key)
            except NotAHumanError as error:
                failure, is_published = error, bool(self._published_at(issuer, key))
            if is_published:
                return directory_url(issuer, key)
        raise failure


def _read_terms(issuer: str, challenge_id: str, origin: str) -> Flow[Json]:
    terms = yield from read_challenge(issuer, challenge_id)
    if terms.get("purpose") != "verification":
        raise unsafe("this is a registration challenge")
    if terms.get("origin") != origin:
        raise unsafe(f"the challenge is for {terms.get('origin')}, and not for {origin}")
    return terms
