"""An owner, a site and an agent, which use the deployment through its ingress."""

import base64
import json
import threading
import time

import requests
from cluster import HOST, INGRESS, eventually
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

ORIGIN = "https://shop.example"
PASSWORD = "correct horse battery"


def call(method, path, body=None, headers=None):
    """It never retries, so every failure shows."""
    path = path if path.startswith("/") else f"/api/v1/{path}"
    headers = {"host": HOST, "origin": ORIGIN, **(headers or {})}
    return requests.request(method, INGRESS + path, json=body, headers=headers, timeout=30)


def ok(method, path, body=None, headers=None):
    answer = call(method, path, body, headers)
    assert answer.ok, f"{method} {path}: {answer.status_code} {answer.text}"
    return answer.json()


def base64url(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def kid_of(token):
    return json.loads(base64.urlsafe_b64decode(token.split(".")[0] + "=="))["kid"]


def published_kids():
    return {key["kid"] for key in ok("GET", "/.well-known/jwks.json")["keys"]}


class Owner:
    def __init__(self, email, route="/auth/v1/token?grant_type=password"):
        session = ok("POST", route, {"email": email, "password": PASSWORD})
        self.headers = {"authorization": f"Bearer {session['access_token']}"}

    def ok(self, method, path, body=None):
        return ok(method, path, body, self.headers)

    def proofs(self, site_id):
        """The challenge of each of a site's events."""
        found, cursor = [], ""
        while cursor is not None:
            page = self.ok("GET", f"events?site_id={site_id}&limit=200&cursor={cursor}")
            found += [event["challenge_id"] for event in page["events"]]
            cursor = page["next_cursor"]
        return found


class Shop:
    """A site and an agent of one owner, and every verification between them."""

    def __init__(self, owner):
        self.owner, self.proved = owner, []
        made = owner.ok("POST", "sites", {"name": "Shop", "origins": [ORIGIN]})
        self.site, self.secret = made["site"], made["secret"]
        self.agent = owner.ok("POST", "agents", {"name": "Nova"})["agent"]["id"]
        self.key = Ed25519PrivateKey.generate()
        public = base64url(self.key.public_key().public_bytes_raw())
        upload = owner.ok("POST", f"agents/{self.agent}/keys", {"public_key": public})
        self.key_id = upload["key"]["id"]
        self.prove(upload["challenge"])

    def prove(self, challenge):
        fields = {**challenge, "challenge": challenge["challenge_id"], "site-key": challenge["site_key"]}
        fields["agent"], created = self.agent, int(time.time())
        names = ["issuer", "challenge", "nonce", "purpose", "origin", "site-key", "action", "intent", "agent"]
        covered = " ".join(f'"{name}"' for name in names)
        parameters = f'({covered});created={created};keyid="{self.key_id}";alg="ed25519";tag="notahuman-v1"'
        lines = [f'"{name}": {fields[name] or ""}' for name in names] + [f'"@signature-params": {parameters}']
        signature = base64url(self.key.sign("\n".join(lines).encode()))
        proof = {"agent_id": self.agent, "key_id": self.key_id, "created": created, "signature": signature}
        return ok("POST", "verify", {"challenge_id": challenge["challenge_id"], **proof})["token"]

    def token(self):
        challenge = ok("POST", "challenges", {"site_key": self.site["site_key"], "secret": self.secret})
        token = self.prove(challenge)
        self.proved.append(challenge["challenge_id"])
        return token

    def spend(self, token):
        return call("POST", "tokens/verify", {"token": token, "secret": self.secret, "consume": True})

    def verify(self):
        token = self.token()
        spent = self.spend(token)
        assert spent.ok and spent.json()["agent"]["id"] == self.agent, spent.text
        return token

    def check_events(self):
        """Each proof is one event: none is lost and none doubled."""
        eventually("the feed answers", lambda: call("GET", "events", headers=self.owner.headers).ok)
        eventually("every event has come", lambda: set(self.owner.proofs(self.site["id"])) >= set(self.proved))
        assert sorted(self.owner.proofs(self.site["id"])) == sorted(self.proved)


class Traffic:
    """Steady verifications, within the default limits, for as long as its block runs. None may fail."""

    def __init__(self, shop):
        self.shop, self.kids, self.failures = shop, [], []
        self.stop, self.thread = threading.Event(), threading.Thread(target=self.run, daemon=True)

    def run(self):
        while not self.stop.wait(0.3):
            try:
                self.kids.append(kid_of(self.shop.verify()))
            except (AssertionError, requests.RequestException) as failure:
                self.failures.append(f"{time.strftime('%X')} {failure}")

    def go_on_for(self, verifications):
        goal = len(self.kids) + verifications
        eventually("the traffic has gone on", lambda: len(self.kids) >= goal or self.failures)

    def __enter__(self):
        self.thread.start()
        # By then, each replica has used the site and the agent.
        self.go_on_for(20)
        return self

    def __exit__(self, failure, *_):
        if not failure:
            self.go_on_for(10)
        self.stop.set()
        self.thread.join()
        print(f"    {len(self.kids)} verifications, {len(self.failures)} failed")
        assert not self.failures, "\n".join(self.failures)
