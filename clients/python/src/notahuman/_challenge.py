"""Reading a challenge, and the checks that come before any signature."""

import re

from ._flows import Flow, call
from ._wire import Json, NotAHumanError


def unsafe(why: str) -> NotAHumanError:
    return NotAHumanError("UNSAFE", f"refusing to sign: {why}")


def read_challenge(issuer: str, challenge_id: str) -> Flow[Json]:
    return checked((yield from call(issuer, f"/challenges/{challenge_id}")), issuer, challenge_id)


def checked(challenge: Json, issuer: str, challenge_id: str) -> Json:
    # Otherwise one issuer could pass on another's challenge, and use the signature there.
    if (challenge.get("issuer"), challenge.get("challenge_id")) != (issuer, challenge_id):
        raise unsafe(f"{issuer} answered with another issuer's challenge; use the issuer's public URL")
    lines = "".join(str(challenge.get(name)) for name in ("nonce", "origin", "site_key", "action", "intent"))
    if re.search(r"[\x00-\x1f\x7f-\x9f]", lines):
        raise unsafe("the challenge has control characters, which could forge lines of the base")
    return challenge
