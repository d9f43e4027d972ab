import gzip
import json

import pytest
from support import fail, run, script

YES = {"action": "accept", "content": {"allow": True}}


# Elicitation is a request from the server up to 2025-11-25, and a second round of the call from then on.
@pytest.fixture(params=["legacy", {"pin": "2026-07-28"}], ids=["2025", "2026"])
def mcp(request, world):
    world.register()
    private_key = json.loads(world.identity.read_text())["issuers"][world.issuer]["keys"][0]["private_key"]

    def session(*calls, user=None):
        plan = json.dumps({"mode": request.param, "user": user, "calls": calls})
        printed = run([*script("tests/clients/mcp.js"), plan])
        assert private_key not in printed
        return json.loads(printed)

    return session


def prove(challenge, origin):
    return ["prove", {"challenge": challenge["challenge_url"], "origin": origin}]


def complaint(result):
    assert result["isError"], result
    return result["content"][0]["text"]


def test_lists_its_tools_and_completes_a_verification(mcp, world):
    run(["notahuman", "allow", world.origin, "other.example"])
    challenge = world.challenge()
    session = mcp(["whoami", {}], prove(challenge, "https://other.example"), prove(challenge, world.origin))
    tools = {tool["name"]: tool["inputSchema"].get("required", []) for tool in session["tools"] if tool["description"]}
    assert tools == {"prove": ["challenge", "origin"], "fetch": ["url"], "whoami": []}
    whoami, relayed, proved = session["results"]
    assert whoami["structuredContent"]["issuers"][0]["agent_id"] == world.agent_id
    assert f"is for {world.origin}" in complaint(relayed)
    spend = {"token": proved["structuredContent"]["token"], "secret": world.secret, "consume": True}
    assert world.post("/tokens/verify", spend)["agent"]["id"] == world.agent_id


def test_does_nothing_for_an_origin_that_is_not_allowed(mcp, world, serve):
    challenge, reached = world.challenge(), []
    for result in mcp(prove(challenge, world.origin), ["fetch", {"url": serve(reached.append)}])["results"]:
        assert "notahuman allow http://" in complaint(result)
    assert (world.status(challenge), reached) == ("PENDING", [])


def test_allows_wildcards_and_origins_from_the_environment(mcp, world, monkeypatch):
    monkeypatch.setenv("NOTAHUMAN_ALLOWED_ORIGINS", f"*.Other.example, {world.origin}/,\n")
    assert run(["notahuman", "allow", "*.shop.example"]).split() == [
        world.origin,
        "https://*.other.example",
        "https://*.shop.example",
    ]
    assert json.loads(world.identity.read_text())["allowed_origins"] == ["https://*.shop.example"]
    allowed = ["a.shop.example", "a.b.other.example"]
    refused = ["shop.example", "myshop.example", "http://a.shop.example", "a.shop.example:8443", "a.shop.example.org"]
    challenge = world.challenge()
    *results, last = mcp(*[prove(challenge, origin) for origin in [*allowed, *refused, world.origin]])["results"]
    assert ["is not allowed" in complaint(result) for result in results] == [False] * 2 + [True] * 5
    assert last["structuredContent"]["verified"]


def test_refuses_a_wildcard_over_other_peoples_sites(world, monkeypatch):
    for pattern in ["*.com", "*.github.io"]:
        assert "public suffix" in fail(["notahuman", "allow", "shop.example", pattern])
    assert run(["notahuman", "allow"]) == ""
    monkeypatch.setenv("NOTAHUMAN_ALLOWED_ORIGINS", "shop.example,*")
    assert 'NOTAHUMAN_ALLOWED_ORIGINS has "*"' in fail(["notahuman", "mcp"])


def test_asks_the_user_and_remembers_a_yes_for_that_origin_and_run(mcp, world):
    refusals = [{"action": "decline"}, {"action": "cancel"}, {"action": "accept", "content": {"allow": False}}]
    first, second, third = world.challenge(), world.challenge(), world.challenge()
    calls = [*[prove(first, world.origin)] * 4, prove(second, world.origin), prove(third, "other.example")]
    session = mcp(*calls, user=[*refusals, YES, refusals[0]])
    assert [bool(result.get("isError")) for result in session["results"]] == [True, True, True, False, False, True]
    assert [world.origin in question for question in session["questions"]] == [True] * 4 + [False]
    assert "not allowed" in complaint(mcp(prove(third, world.origin))["results"][0])


def test_fetches_through_a_gate_and_cuts_a_long_answer(mcp, world, serve):
    def application(request):
        status, headers, agent_id = world.gate(request, origin)
        return (
            status,
            headers,
            f"{agent_id} {request.command} {request.headers['x-note']} {request.body}" + "." * 200_000,
        )

    origin = serve(application)
    world.add_origin(origin)
    [result] = mcp(["fetch", {"url": origin, "body": "hi", "headers": {"X-Note": "n"}}], user=[YES])["results"]
    answer = result["structuredContent"]
    assert answer["body"].startswith(f"{world.agent_id} POST n b'hi'")
    assert (answer["status"], len(answer["body"]), answer["truncated"]) == (200, 100_000, True)


def test_gives_a_model_the_text_in_the_pages_charset(mcp, serve):
    pages = [
        # A browser reads this label as Windows-1252, which has the euro.
        ("text/html; charset=ISO-8859-1", "cp1252", "crème brûlée, 5 €"),
        ('text/plain;Charset="Shift_JIS"', "shift_jis", "東京の天気"),
        ("text/html; charset=ISO-8859-1", "utf-16", "a byte order mark wins: é"),
        ("application/json", "utf-8", '{"city": "Zürich"}'),
        ("text/plain; charset=nonsense", "utf-8", "é"),
        ("text/plain", "utf-8", "€" * 40_000),
    ]

    def page(request):
        media_type, encoding, text = pages[int(request.path[1:])]
        if "gzip" in request.headers.get("accept-encoding", ""):
            return 200, {"content-type": media_type, "content-encoding": "gzip"}, gzip.compress(text.encode(encoding))
        return 200, {"content-type": media_type}, text.encode(encoding)

    origin = serve(page)
    calls = [["fetch", {"url": f"{origin}/{index}"}] for index in range(len(pages))]
    calls.append(["fetch", {"url": f"{origin}/0", "headers": {"Accept-Encoding": "gzip"}}])
    bodies = [result["structuredContent"]["body"] for result in mcp(*calls, user=[YES])["results"]]
    assert bodies == [text[:33_333] for _, _, text in [*pages, pages[0]]]
