"""From a 401 to a call, and from a revocation to a refusal."""

import os
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from stock import CLIENTS, PROXIES, client, example
from support import free_port, proxying, run, running


@pytest.fixture(scope="module")
def mcp_port():
    port = free_port()
    with running(example("server.js"), f"http://127.0.0.1:{port}", PORT=str(port)):
        yield port


@pytest.mark.parametrize("proxy", PROXIES)
@pytest.mark.parametrize("name", CLIENTS)
def test_a_stock_client_calls_until_its_agent_is_revoked(name, proxy, world, mcp_port, tmp_path):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with (
        proxying(proxy, world, tmp_path, mcp_port),
        subprocess.Popen([*client(name), f"{world.origin}/mcp"], text=True, **pipes) as agent,
    ):
        greeting = f"Hello, {world.agent_id}.\n"
        assert agent.stdout.readline() == greeting, agent.communicate(timeout=60)
        print(file=agent.stdin, flush=True)
        assert agent.stdout.readline() == greeting, agent.communicate(timeout=60)

        world.post(f"/agents/{world.agent_id}/revoke")
        output, complaint = agent.communicate("\n", timeout=60)
        assert (output, agent.returncode) == ("", 1)
        # Python's client drops the description.
        assert ("invalid_client" if name == "python" else "The agent is revoked") in complaint

    for _ in range(60):
        if events := world.api.get(f"/events?site_id={world.site['id']}").json()["events"]:
            break
        time.sleep(0.2)
    assert [(event["method"], event["result"]) for event in events] == [("oauth_assertion", "VERIFIED")]


@contextmanager
def streaming(may_go_on):
    """A server that sends one event, and the next only when it may."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            self.wfile.write(b"data: first\n\n")
            if may_go_on.wait(300):
                self.wfile.write(b"data: second\n\n")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server.server_port
        finally:
            may_go_on.set()
            server.shutdown()


@pytest.mark.parametrize("proxy", PROXIES)
def test_a_stream_is_neither_buffered_nor_cut(proxy, world, tmp_path):
    challenge = world.post("/challenges", {"site_key": world.site["site_key"], "action": "access"})
    token = run(["notahuman", "prove", challenge["challenge_url"], "--origin", world.origin]).strip()
    bearer = world.post("/passes", {"token": token, "site_key": world.site["site_key"]})["pass"]
    may_go_on = threading.Event()
    with (
        streaming(may_go_on) as port,
        proxying(proxy, world, tmp_path, port),
        httpx.stream("GET", world.origin, headers={"authorization": f"Bearer {bearer}"}, timeout=30) as response,
    ):
        events = filter(None, response.iter_lines())
        assert next(events) == "data: first"
        time.sleep(float(os.environ.get("SILENCE", "0")))
        may_go_on.set()
        assert list(events) == ["data: second"]
