"""The programs of `examples/mcp`, as they are or with a line changed."""

import os
import shutil
import sys

from support import ROOT, TARGET

# Where scripts/checks/oauth installs the packages.
PROJECT = TARGET / "oauth"
PROXIES = os.environ.get("PROXIES", "nginx,caddy").split(",")
CLIENTS = {
    "typescript": ("agent.js", {}),
    "typescript-1": ("agent.js", {'"@modelcontextprotocol/client"': '"./mcp-1.js"'}),
    "python": ("agent.py", {}),
    "openid-client": ("openid-client.js", {}),
}


def example(name, changes=None):
    """The command for a copy beside the installed packages, which JavaScript finds only from there."""
    code = (ROOT / "examples/mcp" / name).read_text("utf-8")
    for old, new in (changes or {}).items():
        assert old in code, old
        code = code.replace(old, new)
    shutil.copy(ROOT / "tests/oauth/mcp-1.js", PROJECT)
    (PROJECT / name).write_text(code, "utf-8")
    return [sys.executable if name.endswith(".py") else "node", PROJECT / name]


def client(name, more_changes=None):
    file, changes = CLIENTS[name]
    return example(file, changes | (more_changes or {}))
