"""`fetch` and `prove` on the program and its MCP server, as `sdks.py` has them on the SDKs."""

import json
import subprocess

from sdks import SDKS
from support import run, script

_FLAGS = {"issuer": "--issuer", "directory": "--as"}


def _flags(options):
    return [word for name, value in (options or {}).items() for word in (_FLAGS[name], value)]


def program(name, target, value=None, options=None):
    more = ["-i", *(["-d", value] if value else [])] if name == "fetch" else ["--json", "--origin", value]
    command = ["notahuman", name, target, *more, *_flags(options)]
    done = subprocess.run(command, check=False, capture_output=True, text=True, timeout=120)
    if name == "fetch" and done.stdout:
        return [int(done.stdout.split()[1]), done.stdout.partition("\n\n")[2]]
    return {"message": done.stderr} if done.returncode else json.loads(done.stdout)


def mcp_session(*calls, options=None):
    """The user agrees to every origin."""
    user = [{"action": "accept", "content": {"allow": True}}] * len(calls)
    plan = {"mode": "legacy", "user": user, "calls": calls, "flags": _flags(options)}
    results = json.loads(run([*script("tests/clients/mcp.js"), json.dumps(plan)]))["results"]
    return [result.get("structuredContent") or {"message": result["content"][0]["text"]} for result in results]


def mcp(name, target, value=None, options=None):
    arguments = {"url": target, "body": value} if name == "fetch" else {"challenge": target, "origin": value}
    [answer] = mcp_session([name, arguments], options=options)
    return [answer["status"], answer["body"]] if "body" in answer else answer


SIGNERS = {**SDKS, "program": program, "mcp": mcp}
