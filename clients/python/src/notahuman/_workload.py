"""A pod or a CI job as an agent: it trades its platform's token for a short-lived key, which stays in memory."""

import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple

import httpx

from ._flows import Blocking, Flow, blocking
from ._identity import load, variable
from ._registration import activate, upload
from ._wire import Json, NotAHumanError, origin_of

_RETRY_SECONDS = 30


def identity_of_process() -> Json:
    """The stored identity. If the environment describes a workload, that takes the place of its issuers."""
    file, agent_id = variable("NOTAHUMAN_WORKLOAD_TOKEN_FILE").strip(), variable("NOTAHUMAN_AGENT_ID")
    is_on_github = variable("ACTIONS_ID_TOKEN_REQUEST_URL") and variable("ACTIONS_ID_TOKEN_REQUEST_TOKEN")
    if not file and not (agent_id and is_on_github):
        stored = load(None)
        if not agent_id or stored["issuers"] or stored.get("directory_key"):
            return stored
        raise NotAHumanError(
            "IDENTITY",
            "NOTAHUMAN_AGENT_ID is set, but there is no token; set NOTAHUMAN_WORKLOAD_TOKEN_FILE, or in GitHub Actions "
            "give the job the permission `id-token: write`",
        )
    workload = _shared(_required("NOTAHUMAN_ISSUER", origin_of), _required("NOTAHUMAN_AGENT_ID", _parse_agent_id), file)
    return {"issuers": {}, "directory_key": _own_directory_key(), "workload": workload}


def _own_directory_key() -> str | None:
    try:
        return load(None).get("directory_key")
    except (NotAHumanError, OSError, RuntimeError):
        # A container's user may have no config folder, or one that it cannot read.
        if variable("NOTAHUMAN_IDENTITY_JSON") or variable("NOTAHUMAN_IDENTITY"):
            raise
        return None


class _HeldKey(NamedTuple):
    """Its times are by this machine's clock."""

    key: Json
    renew_at: float
    expires_at: float


class Workload(Blocking):
    def __init__(self, issuer: str, agent_id: str, token_file: str) -> None:
        """With no `token_file`, GitHub Actions is asked."""
        self.issuer, self.agent_id, self._token_file = issuer, agent_id, token_file
        self._held: _HeldKey | None = None
        self._failure: NotAHumanError | None = None
        self._renewing = threading.Lock()

    def key(self) -> Flow[Json]:
        """A key is replaced in the last sixth of its life. If that fails, it serves until it ends."""
        earlier_failure = self._failure
        return self._fresh_key() or (yield from blocking(lambda: self._renew(earlier_failure)))

    def note_refusal(self, key: Json, refusal: NotAHumanError) -> None:
        """Drops `key` if the issuer has ended it early, as it does when a trust is replaced."""
        if refusal.code in ("KEY_REVOKED", "KEY_UNKNOWN") and (held := self._held) and held.key is key:
            self._held = None

    def _fresh_key(self) -> Json | None:
        return held.key if (held := self._held) and time.time() < held.renew_at else None

    def _renew(self, earlier_failure: NotAHumanError | None) -> Json:
        with self._renewing:
            # Those who waited for a renewal share its outcome.
            if key := self._fresh_key():
                return key
            if self._failure and self._failure is not earlier_failure:
                raise self._failure
            try:
                with httpx.Client() as self._client:
                    held = self._register()
            except NotAHumanError as failure:
                if not (old := self._held) or time.time() >= old.expires_at:
                    self._failure = failure
                    raise
                held = old._replace(renew_at=min(old.expires_at, time.time() + _RETRY_SECONDS))
            self._held = held
            return held.key

    def _register(self) -> _HeldKey:
        token, source = self._from_file() if self._token_file else self._from_github()
        if not re.fullmatch(r"[\w=-]*(\.[\w=-]*){2}", token.strip(), re.ASCII):
            raise NotAHumanError("IDENTITY", f"{source} does not hold a JWT")
        began = time.time()
        key, made = self._run(upload(self.issuer, token, {"agent_id": self.agent_id}))
        self._run(activate(made["challenge"], key))
        # By the issuer's clock at both ends, which may differ from this one.
        end = datetime.fromisoformat(made["key"]["expires_at"].replace("Z", "+00:00"))
        life = end.timestamp() - made["challenge"]["created_at"]
        return _HeldKey(key, began + life * 5 / 6, began + life)

    def _from_file(self) -> tuple[str, str]:
        """It is read again each time, as the platform replaces it."""
        try:
            return Path(self._token_file).read_text("utf-8", "replace"), self._token_file
        except OSError as cause:
            raise NotAHumanError("IDENTITY", f"cannot read {self._token_file}: {cause.strerror}") from cause

    def _from_github(self) -> tuple[str, str]:
        url = httpx.URL(variable("ACTIONS_ID_TOKEN_REQUEST_URL")).copy_add_param("audience", self.issuer)
        headers = {"authorization": f"Bearer {variable('ACTIONS_ID_TOKEN_REQUEST_TOKEN')}"}
        try:
            response = self._client.get(url, headers=headers, timeout=15)
        except httpx.RequestError as cause:
            raise NotAHumanError("SERVICE_UNAVAILABLE", f"no answer from {url.host}") from cause
        token = ""
        with suppress(ValueError, KeyError, TypeError):
            token = str(response.json()["value"])
        return token, f"GitHub Actions' answer ({response.status_code})"


# One for the process, so that all its agents share a key.
_shared = cache(Workload)


def _parse_agent_id(text: str) -> str:
    if not re.fullmatch(r"agent_[\w-]+", agent_id := text.strip().lower(), re.ASCII):
        raise ValueError("expected an id such as agent_nova_8f2a")
    return agent_id


def _required(name: str, parse: Callable[[str], str]) -> str:
    if not (value := variable(name)):
        raise NotAHumanError("IDENTITY", f"a workload needs {name}")
    try:
        return parse(value)
    except ValueError as cause:
        raise NotAHumanError("IDENTITY", f"{name} is not valid: {cause}") from None
