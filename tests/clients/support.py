"""Programs, servers and the product's API, as the tests use them."""

import json
import os
import random
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
import uuid
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

import httpx

ROOT = Path(__file__).parents[2]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))
PROGRAMS = Path(os.environ.get("NOTAHUMAN_PROGRAMS", TARGET / "debug"))
# Where scripts/checks/clients installs the packages.
PROJECT = TARGET / "clients"


@contextmanager
def deployed(*settings):
    """Five processes, with the default settings but for those given as NAME=VALUE."""
    command = [PROGRAMS / "deployment", *settings]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield json.loads(process.stdout.readline())


@contextmanager
def new_world(issuer, identity):
    with httpx.Client(base_url=f"{issuer}/api/v1", timeout=30) as api:
        owner = {"email": f"{uuid.uuid4()}@example.com", "password": "correct horse battery"}
        session = api.post(f"{issuer}/auth/v1/signup", json=owner).raise_for_status().json()
        api.headers["authorization"] = f"Bearer {session['access_token']}"
        yield World(issuer, api, identity)


class World:
    def __init__(self, issuer, api, identity):
        self.issuer, self.api, self.identity = issuer, api, identity
        self.port = free_port()
        self.origin = f"http://localhost:{self.port}"
        made = self.post("/sites", {"name": "Shop", "origins": [self.origin]})
        self.site, self.secret = made["site"], made["secret"]
        self.agent_id = self.post("/agents", {"name": "Nova"})["agent"]["id"]

    def environment(self):
        return {
            "NOTAHUMAN_IDENTITY": str(self.identity),
            "NOTAHUMAN_ISSUER": self.issuer,
            "NOTAHUMAN_SITE_KEY": self.site["site_key"],
            "NOTAHUMAN_SECRET": self.secret,
            "ORIGIN": self.origin,
            "PORT": str(self.port),
            "CHROMIUM": shutil.which("chromium") or "chromium",
        }

    def post(self, path, body=None):
        return self.api.post(path, json=body, headers={"origin": self.origin}).raise_for_status().json()

    def registration_token(self):
        return self.post(f"/agents/{self.agent_id}/registration-tokens")["registration_token"]

    def register(self):
        run(["notahuman", "register", "--issuer", self.issuer, "--token", self.registration_token()])

    def publish(self, published=True):
        changed = self.api.patch(f"/agents/{self.agent_id}", json={"published": published})
        return changed.raise_for_status().json()["agent"]["directory_url"]

    def challenge(self, action="checkout", key="site_key", intent='buy "crème" ×2'):
        return self.post("/challenges", {"site_key": self.site[key], "action": action, "intent": intent})

    def status(self, challenge):
        return self.api.get(f"/challenges/{challenge['challenge_id']}").json()["status"]

    def token(self, **terms):
        return run(["notahuman", "prove", self.challenge(**terms)["challenge_url"], "--origin", self.origin]).strip()

    def set_policy(self, default="allow", *rules):
        policy = {"default": default, "rules": rules}
        self.api.patch(f"/sites/{self.site['id']}", json={"policy": policy}).raise_for_status()

    def expect_usage(self, expected):
        """Waits until the site's counts, by method and outcome, are these."""
        for _ in range(60):
            rows = self.api.get(f"/sites/{self.site['id']}/usage").json()["usage"]
            if (usage := {(row["method"], row["outcome"]): row["count"] for row in rows}) == expected:
                break
            time.sleep(0.5)
        assert usage == expected

    def add_origin(self, origin):
        self.api.patch(f"/sites/{self.site['id']}", json={"origins": [self.origin, origin]}).raise_for_status()

    def gate(self, request, origin):
        """The gate's status and headers for a request that a server at `origin` received, and who it let in."""
        token = {"notahuman-token": request.headers.get("notahuman-token", "")}
        answer = self.api.get(f"/gate/{self.site['site_key']}?origin={origin}", headers=token)
        headers = {"www-authenticate": answer.headers.get("www-authenticate", "")}
        return answer.status_code, headers, answer.headers.get("x-agent-id")

    def guard(self, request, origin):
        """Like `gate`, with all that a proxy shows it. The body is the agent's id and method."""
        asked = {name: value for name, value in request.headers.items() if name.lower() != "content-length"}
        asked |= {"x-original-uri": request.path, "x-original-method": request.command}
        said = httpx.get(f"{self.issuer}/api/v1/gate/{self.site['site_key']}?origin={origin}", headers=asked)
        relayed = {
            name: said.headers[name] for name in ("www-authenticate", "accept-signature") if name in said.headers
        }
        return said.status_code, relayed, f"{said.headers.get('x-agent-id')} {said.headers.get('x-agent-method')}"

    def forward(self, request):
        """The issuer's own answer to a request that another server received."""
        headers = {name: request.headers[name] for name in ("content-type", "authorization") if name in request.headers}
        answer = httpx.request(request.command, self.issuer + request.path, content=request.body, headers=headers)
        return answer.status_code, {}, answer.json()


def run(command, **variables):
    done = _finish(command, variables)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def fail(command):
    """What a command that must fail complains of."""
    done = _finish(command, {})
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stderr


def _finish(command, variables):
    return subprocess.run(
        command, check=False, capture_output=True, text=True, timeout=120, env={**os.environ, **variables}
    )


def script(path):
    """The command for a script. JavaScript is copied beside the installed packages, which it finds only from there."""
    path = ROOT / path
    if path.suffix == ".py":
        return [sys.executable, path]
    # In one step, as another worker may be running it.
    copy = Path(shutil.copy(path, PROJECT / f"{path.name}.{os.getpid()}"))
    return ["node", copy.replace(PROJECT / path.name)]


def from_docs(page, name, folder):
    """Saves the block of code whose first line is a comment with `name`."""
    code = re.search(
        rf"^```\w+\n((?:#|//) {re.escape(name)}\n.*?)^```", (ROOT / page).read_text("utf-8"), re.MULTILINE | re.DOTALL
    )
    path = folder / Path(name).name
    path.write_text(code[1], "utf-8")
    return path


def free_port():
    """Below the range that outgoing connections take theirs from, and the one that `dev` uses."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", random.SystemRandom().randrange(12_000, 20_000)))
            return probe.getsockname()[1]


@contextmanager
def running(command, url, cwd=None, log=None, **variables):
    """Runs a server, from when `url` answers with anything but a server's error."""
    with subprocess.Popen(command, cwd=cwd, env={**os.environ, **variables}, stdout=log, stderr=log) as server:
        try:
            deadline = time.monotonic() + 120
            while url and not _answers(url):
                assert server.poll() is None and time.monotonic() < deadline, f"{command} did not start"
                time.sleep(0.05)
            yield
        finally:
            server.terminate()


def _answers(url):
    try:
        urlopen(url, timeout=10).close()
    except OSError as error:
        return isinstance(error, HTTPError) and error.code < 500
    return True


@contextmanager
def proxying(proxy, world, folder, application_port, optional=False):
    """Runs a proxy from `examples/gate`, with only its ports and the site's key changed."""
    names = {"nginx": "nginx.conf", "caddy": "Caddyfile", "traefik": "traefik-dynamic.yml", "envoy": "envoy.yaml"}
    example = (ROOT / "examples/gate" / ("optional" if optional else "") / names[proxy]).read_text()
    ours = {"3000": world.port, "8000": application_port, "8080": httpx.URL(world.issuer).port}
    ours["SITE_KEY"] = world.site["site_key"]
    (folder / "configuration").write_text(
        re.sub(rf"\b({'|'.join(ours)})\b", lambda found: str(ours[found[0]]), example)
    )
    # A preflight is not counted, and Traefik answers 404 until it has read its routes.
    preflight = {"origin": world.origin, "access-control-request-method": "GET"}
    with running([ROOT / "tests/run-proxy", proxy, str(world.port)], None, cwd=folder):
        for _ in range(600):
            with suppress(httpx.TransportError):
                if httpx.options(world.origin, headers=preflight).status_code not in (404, 503):
                    break
            time.sleep(0.1)
        yield


@contextmanager
def serving(answer):
    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
            # None hangs up with no answer.
            if reply := answer(self):
                status, headers, body = reply
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                if not isinstance(body, bytes):
                    body = (body if isinstance(body, str) else json.dumps(body)).encode()
                self.wfile.write(body)

        do_CONNECT = do_GET = do_POST = do_PUT = respond

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
