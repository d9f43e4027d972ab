"""The identity file, shared with the `notahuman` program."""

import json
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ._wire import Json, NotAHumanError

if sys.platform != "win32":
    import fcntl

PathName = str | os.PathLike[str] | None

_KEY_FIELDS = {
    "state": r"active|unconfirmed|replaced",
    "agent_id": r"agent_[\w-]+",
    "key_id": r"key_\w+",
    "private_key": r"[\w+/-]{43}=?",
}


def load(path: PathName) -> Json:
    """From `path`, else `NOTAHUMAN_IDENTITY_JSON`, else the default file."""
    if not path and (text := variable("NOTAHUMAN_IDENTITY_JSON")):
        return _parse(text, "NOTAHUMAN_IDENTITY_JSON")
    return _read(_file(path))


@contextmanager
def changing(path: PathName) -> Iterator[Json]:
    """The identity, to change in place under the program's own lock. The file is replaced in one step."""
    if not path and variable("NOTAHUMAN_IDENTITY_JSON"):
        raise NotAHumanError("IDENTITY", "NOTAHUMAN_IDENTITY_JSON cannot be changed; unset it to use a file")
    file = _file(path)
    file.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{file}.lock", "w") as lock:
        if sys.platform != "win32":
            fcntl.flock(lock, fcntl.LOCK_EX)
        identity = _read(file)
        yield identity
        with tempfile.NamedTemporaryFile("w", dir=file.parent, delete=False) as draft:
            draft.write(json.dumps(identity, indent=2) + "\n")
            draft.flush()
            os.fsync(draft.fileno())
        os.replace(draft.name, file)


def _read(file: Path) -> Json:
    """A file that is absent or empty is an identity with no keys."""
    text = file.read_text("utf-8").strip() if file.exists() else ""
    return _parse(text or '{"version": 1}', str(file))


def _parse(text: str, source: str) -> Json:
    try:
        identity = {"issuers": {}, **json.loads(text.removeprefix("\ufeff"))}
    except (ValueError, TypeError):
        # The parser's own error holds the text, keys and all.
        identity = {}
    if identity.get("version") != 1:
        raise NotAHumanError("IDENTITY", f"{source} is not an identity of version 1")
    if flaw := next(_flaws(identity), None):
        raise NotAHumanError("IDENTITY", f"{source} is not an identity: {flaw}")
    return identity


def _flaws(identity: Json) -> Iterator[str]:
    """Each names a place and never its value, which may be a key."""
    if (key := identity.get("directory_key")) and not re.fullmatch(_KEY_FIELDS["private_key"], str(key), re.ASCII):
        yield "`directory_key` is not a key"
    if not isinstance(identity.get("directory_urls", []), list):
        yield "`directory_urls` is not a list"
    if not isinstance(issuers := identity["issuers"], dict):
        yield "`issuers` is not an object"
        return
    for issuer, entry in issuers.items():
        if not isinstance(entry, dict) or not isinstance(entry.get("keys"), list):
            yield f"{issuer} has no list of `keys`"
            continue
        for number, key in enumerate(entry["keys"], 1):
            for name, pattern in _KEY_FIELDS.items():
                if not isinstance(key, dict) or not re.fullmatch(pattern, str(key.get(name)), re.ASCII):
                    yield f"key {number} of {issuer} has a missing or unknown `{name}`"


def _file(path: PathName) -> Path:
    """Through any link, so that saving replaces the file and not the link."""
    return Path(path or variable("NOTAHUMAN_IDENTITY") or _config_folder() / "notahuman/identity.json").resolve()


def _config_folder() -> Path:
    if sys.platform == "win32":
        return Path(variable("APPDATA") or Path.home() / "AppData/Roaming")
    if sys.platform == "darwin":
        return Path.home() / "Library/Application Support"
    named = Path(variable("XDG_CONFIG_HOME"))
    return named if named.is_absolute() else Path.home() / ".config"


def variable(name: str) -> str:
    value = os.environ.get(name, "")
    return value if value.strip() else ""
