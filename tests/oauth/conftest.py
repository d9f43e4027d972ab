"""Five processes with the default settings, and for each test a site that takes OAuth and an agent with a key."""

import json
import os
import subprocess
import uuid

import httpx
import pytest
from support import PROGRAMS, World, run


@pytest.fixture(scope="session")
def api():
    with subprocess.Popen([PROGRAMS / "deployment"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as deployment:
        issuer = json.loads(deployment.stdout.readline())["issuer"]
        with httpx.Client(base_url=f"{issuer}/api/v1", timeout=30) as api:
            owner = {"email": f"{uuid.uuid4()}@example.com", "password": "correct horse battery"}
            session = api.post(f"{issuer}/auth/v1/signup", json=owner).raise_for_status().json()
            api.headers["authorization"] = f"Bearer {session['access_token']}"
            yield api


@pytest.fixture
def world(api, tmp_path, monkeypatch):
    issuer = str(api.base_url).removesuffix("/api/v1/")
    world = World(issuer, api, tmp_path / "identity.json")
    monkeypatch.delenv("NOTAHUMAN_IDENTITY_JSON", raising=False)
    monkeypatch.setenv("PATH", str(PROGRAMS), prepend=os.pathsep)
    monkeypatch.setenv("NOTAHUMAN_IDENTITY", str(world.identity))
    world.register()
    policy = {"default": "deny", "oauth": True, "rules": [{"effect": "allow", "agents": [world.agent_id]}]}
    api.patch(f"/sites/{world.site['id']}", json={"policy": policy}).raise_for_status()
    monkeypatch.setenv("OAUTH_ISSUER", f"{issuer}/oauth/{world.site['site_key']}")
    monkeypatch.setenv("CLIENT_ID", run(["notahuman", "oauth-client"]).strip())
    for form in ["jwk", "pem"]:
        monkeypatch.setenv(f"CLIENT_{form.upper()}", run(["notahuman", "oauth-client", "--private-key", form]))
    return world
