"""Real sites behind real proxies, on five processes with the default settings. `scripts/test gate` has the full size."""

import asyncio
import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import notahuman
import pytest
from notahuman.playwright import prove_widget, visit, visit_async
from playwright.async_api import async_playwright
from playwright.sync_api import sync_playwright
from support import deployed, free_port, proxying, run, running, script

PROXIES = os.environ.get("PROXIES", "nginx").split(",")
# More than a network may have challenges, or proofs.
CALLS = int(os.environ.get("CALLS", "250"))


@pytest.fixture(scope="module", params=PROXIES)
def proxy(request):
    return request.param


@pytest.fixture(scope="module")
def deployment(proxy):
    """One for each proxy, as all of its tests come from one network."""
    with deployed() as deployment:
        yield deployment


@pytest.fixture(scope="module")
def issuer(deployment):
    return deployment["issuer"]


@pytest.fixture
def site(proxy, world, tmp_path):
    @contextmanager
    def start(optional=False):
        port = free_port()
        with (
            running(script("tests/clients/gated_app.js"), f"http://127.0.0.1:{port}", PORT=str(port)),
            proxying(proxy, world, tmp_path, port, optional),
        ):
            yield world.origin

    world.register()
    return start


@contextmanager
def browser_page():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=os.environ["CHROMIUM"]).new_page()


def by_program(url):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(lambda number: run(["notahuman", "fetch", f"{url}?n={number}"]), range(CALLS)))


def by_python(url):
    with notahuman.Agent.load() as agent:
        return [agent.fetch(url, params={"n": number}).text for number in range(CALLS)]


def by_httpx(url):
    with notahuman.Agent.load() as agent, httpx.Client(auth=agent) as client:
        return [client.post(url, json=number).text for number in range(CALLS)]


def by_node(signer):
    return lambda url: run([*script("tests/clients/many_calls.js"), signer, url, str(CALLS)]).splitlines()


SIGNERS = {"program": by_program, "mcp": by_node("mcp"), "js": by_node("js"), "python": by_python, "httpx": by_httpx}


@pytest.mark.parametrize("signer", SIGNERS)
def test_each_of_many_calls_is_one_signed_request(signer, site, world, proxy):
    run(["notahuman", "allow", world.origin])
    with site() as origin:
        began = time.monotonic()
        answers = SIGNERS[signer](f"{origin}/a%20b/é")
        print(f"{CALLS} calls by {signer} through {proxy} in {time.monotonic() - began:.1f} s")
    # A call that had needed a challenge would have the other method.
    assert Counter(answers) == {f"{world.agent_id} web_bot_auth": CALLS}
    world.expect_usage({("web_bot_auth", "passed"): CALLS})


def test_a_browser_loads_ten_pages_on_one_proof_until_it_is_stopped(site, world, deployment):
    with site() as origin, browser_page() as page, notahuman.Agent.load() as agent:
        statuses = []
        page.on("response", lambda response: statuses.append(response.status))
        visit(agent, page, f"{origin}/page0")
        for number in range(1, 10):
            page.goto(f"{origin}/page{number}")
        assert (page.text_content("h1"), Counter(statuses)) == (world.agent_id, {200: 510})
        world.expect_usage({("ed25519_challenge", "passed"): 1 + 510})
        assert len(world.api.get(f"/events?site_id={world.site['id']}").json()["events"]) == 1

        def next_request():
            return page.evaluate("fetch('/next').then((answer) => answer.status)")

        world.set_policy("allow", {"effect": "deny", "agents": [world.agent_id]})
        assert next_request() == 403
        world.set_policy("allow")
        assert next_request() == 200

        kid = httpx.get(f"{world.issuer}/api/v1/jwks").json()["keys"][0]["kid"]
        run(["notahuman-server", "keys", "revoke", kid], NOTAHUMAN_KEYS_FILE=deployment["keys_file"])
        assert next_request() == 401

        assert visit(agent, page, f"{origin}/page0").status == 200
        world.post(f"/agents/{world.agent_id}/revoke")
        assert next_request() == 401


def test_the_gates_page_opens_once_its_widget_is_answered(site, world):
    with site() as origin, browser_page() as page, notahuman.Agent.load() as agent:
        assert page.goto(f"{origin}/page0").status == 401
        prove_widget(agent, page)
        page.wait_for_function("window.scripts === 25")
        assert (page.text_content("h1"), page.evaluate("document.cookie")) == (world.agent_id, "")


def test_the_other_helpers_visit_on_one_proof_each(site, world):
    async def browse(url):
        async with async_playwright() as playwright, notahuman.AsyncAgent.load() as agent:
            page = await (await playwright.chromium.launch(executable_path=os.environ["CHROMIUM"])).new_page()
            await visit_async(agent, page, url)
            return await page.text_content("h1")

    with site(optional=True) as origin:
        pages = [f"{origin}/page0", f"{origin}/page1"]
        assert run([*script("tests/clients/browse.js"), *pages]) == f"{world.agent_id} 25\n"
        assert asyncio.run(browse(pages[0])) == world.agent_id
    world.expect_usage({("ed25519_challenge", "passed"): 2 + 3 * 51})


def test_a_person_browses_while_a_partner_is_held_to_its_quota(site, world, proxy):
    quota = {"requests": 40, "per": "hour"}
    world.set_policy("deny", {"effect": "allow", "agents": [world.agent_id], "quota": quota})
    with site(optional=True) as origin, browser_page() as page, notahuman.Agent.load() as agent:
        answers = []
        for number in range(3):
            page.goto(f"{origin}/page{number}")
            assert (page.text_content("h1"), page.evaluate("window.scripts")) == ("Person", 25)
            answers += [agent.fetch(origin) for _ in range(20)]
    assert [answer.status_code for answer in answers] == [200] * 40 + [429] * 20
    assert {answer.text for answer in answers[:40]} == {f"{world.agent_id} web_bot_auth"}
    # The others cannot fail open, so a person goes round the gate; nor can they add a header to the application's answer.
    is_in_line = proxy in ("nginx", "envoy")
    assert not is_in_line or answers[0].headers["ratelimit"].startswith('"quota";r=39;')
    people = {(None, "anonymous"): 3 * 51} if is_in_line else {}
    world.expect_usage({("web_bot_auth", "passed"): 40, ("web_bot_auth", "throttled"): 20, **people})
