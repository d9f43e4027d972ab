"""The code in docs/agents.md and docs/sdks.md, run as it is written there."""

import json
import sys
from contextlib import contextmanager

import httpx
import pytest
from support import PROJECT, from_docs, run, running, script

SDKS = "docs/sdks.md"


@contextmanager
def site(framework, world, folder):
    if framework == "express":
        command = script(from_docs(SDKS, "express-app.mjs", folder))
    elif framework == "next":
        from_docs(SDKS, "app/orders/route.js", PROJECT)
        command = script("tests/clients/route_host.js")
    elif framework == "fastapi":
        from_docs(SDKS, "fastapi_app.py", folder)
        command = [sys.executable, "-m", "uvicorn", "fastapi_app:app", "--port", str(world.port)]
    else:
        from_docs(SDKS, "views.py", folder), from_docs(SDKS, "settings.py", folder)
        command = script("tests/clients/django_host.py")
    with running(command, world.origin, PYTHONPATH=str(folder)):
        yield f"{world.origin}/orders"


@pytest.mark.parametrize("framework", ["express", "next", "fastapi", "django"])
def test_a_guarded_route(framework, world, tmp_path):
    world.register()
    with site(framework, world, tmp_path) as url:
        asked = httpx.get(url)
        assert asked.status_code == 401
        assert asked.headers["www-authenticate"] == f'NotAHuman challenge="{asked.json()["challenge_url"]}"'
        assert json.loads(run(["notahuman", "fetch", url])) == {"agent": world.agent_id}

        header = {"notahuman-token": world.token(action="orders")}
        assert httpx.get(url, headers=header).status_code == 200
        replay = httpx.get(url, headers=header)
        assert (replay.status_code, replay.json()["error"]["code"]) == (401, "TOKEN_ALREADY_USED")
        if framework != "next":
            assert httpx.post(url, data={"notahuman-response": world.token(action="orders")}).status_code == 200
            assert httpx.post(url, data={"notahuman-response": world.token(action="other")}).status_code == 401


@pytest.mark.parametrize("name", ["agent.mjs", "agent.py"])
def test_an_sdks_quick_start(name, world, tmp_path):
    with site("express", world, tmp_path) as url:
        command = [*script(from_docs(SDKS, name, tmp_path)), url]
        assert world.agent_id in run(command, NOTAHUMAN_REGISTRATION_TOKEN=world.registration_token())
        assert world.agent_id in run(command)


def test_the_programs_quick_start(world, tmp_path):
    with site("express", world, tmp_path) as url:
        command = ["sh", "-e", from_docs("docs/agents.md", "quick start", tmp_path)]
        printed = run(command, ISSUER=world.issuer, REGISTRATION_TOKEN=world.registration_token(), API_URL=url)
        assert json.loads(printed.splitlines()[-1]) == {"agent": world.agent_id}


def test_django_turnstile_needs_only_settings(world, tmp_path):
    world.register()
    with site("django", world, tmp_path):
        assert run([*script("examples/shop/agent.js"), f"{world.origin}/form"]) == "Accepted\n"
        form = {"cf-turnstile-response": world.token()}
        answers = [httpx.post(f"{world.origin}/form", data=form).text for _ in range(2)]
        assert ["Accepted" in answer for answer in answers] == [True, False]
        assert "could not be verified" in answers[1]
