"""Registering a new key. It is on disk before it can become active, and an older one stays in use until it has."""

from ._challenge import checked, read_challenge, unsafe
from ._flows import Flow, call
from ._identity import PathName, changing
from ._proof import new_key, sign_proof
from ._published import directory_url
from ._wire import Json, NotAHumanError, origin_of


def register(issuer: str, token: str, label: str | None, replace: bool, retire: bool, path: PathName) -> Flow[Json]:
    """Gives the identity as it is afterwards."""
    issuer = origin_of(issuer)
    # Finding out now that the file cannot be written costs no token.
    with changing(path) as identity:
        before = identity["issuers"].get(issuer, {"keys": []})["keys"]
        active = [key["key_id"] for key in before if key["state"] == "active"]
        if active and not (replace or retire):
            raise NotAHumanError("IDENTITY", f"already registered at {issuer}; pass `replace` to use a new key")
    retiring = {"replaces": active[-1]} if retire and active else {}
    try:
        key, made = yield from upload(issuer, token, {"label": label, **retiring})
    except NotAHumanError as refusal:
        # The token may have been used up by a run that was cut short.
        if not before or "challenge_id" not in (key := before[-1]):
            raise
        try:
            challenge = yield from read_challenge(issuer, key["challenge_id"])
        except NotAHumanError:
            raise refusal from None
    else:
        challenge, url = made["challenge"], directory_url(issuer, key)
        with changing(path) as identity:
            identity["issuers"].setdefault(issuer, {"keys": []})["keys"].append({**key, **retiring})
            others = [other for other in identity.pop("directory_urls", []) if other != url]
            if urls := others + ([url] if made["agent"].get("directory_url") else []):
                identity["directory_urls"] = urls
    yield from activate(challenge, key)

    with changing(path) as identity:
        for stored in identity["issuers"][issuer]["keys"]:
            if stored["key_id"] == key["key_id"]:
                stored["state"] = "active"
                stored.pop("challenge_id", None)
            elif stored["state"] == "active":
                stored["state"] = "replaced"
    return identity


def upload(issuer: str, token: str, terms: Json) -> Flow[tuple[Json, Json]]:
    """Makes a key and sends its public half. Gives the key, and the issuer's answer."""
    private_key, public_key = new_key()
    body = {"public_key": public_key, **terms}
    made = yield from call(issuer, "/registration/keys", body, {"authorization": f"Bearer {token.strip()}"})
    key = {
        "state": "unconfirmed",
        "agent_id": made["key"]["agent_id"],
        "key_id": made["key"]["id"],
        "private_key": private_key,
        "challenge_id": made["challenge"]["challenge_id"],
    }
    checked(made["challenge"], issuer, key["challenge_id"])
    return key, made


def activate(challenge: Json, key: Json) -> Flow[None]:
    """`challenge` is checked to be its issuer's own."""
    if challenge["purpose"] != "registration" or challenge["intent"] != key["key_id"]:
        raise unsafe("the issuer's challenge is not for registering this key")
    if challenge["status"] != "VERIFIED":
        yield from call(challenge["issuer"], "/verify", sign_proof(challenge, key))
