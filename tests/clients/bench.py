"""What a signed call costs each caller, and what each guard adds to it. Run by `scripts/bench sdks`."""

import argparse
import json
import math
import os
import subprocess
import tempfile
import time
from pathlib import Path

import httpx
import notahuman
from support import PROGRAMS, deployed, new_world, run, running, script
from test_docs import site

WARM_UP = 100


def timed(call, count, warm_up=WARM_UP):
    """Each call's milliseconds, and the CPU's for all, in this process and those that it ran."""

    def once():
        began = time.perf_counter()
        call()
        return (time.perf_counter() - began) * 1000

    for _ in range(warm_up):
        once()
    before = sum(os.times()[:4])
    return [once() for _ in range(count)], (sum(os.times()[:4]) - before) * 1000


def by_node(caller):
    command = [*script("tests/clients/bench.js"), caller]
    return lambda url, count: json.loads(run([*command, url, str(WARM_UP), str(count)]))


def by_httpx(url, count):
    with httpx.Client() as client:
        return timed(lambda: client.get(url).raise_for_status(), count)


def by_python(url, count):
    with notahuman.Agent.load() as agent:
        return timed(lambda: agent.fetch(url).raise_for_status(), count)


def by_program(url, count):
    return timed(lambda: run(["notahuman", "fetch", url]), count // 5, warm_up=5)


def report(name, times, cpu=None):
    median, p99 = (sorted(times)[math.ceil(share * len(times)) - 1] for share in (0.5, 0.99))
    each = "" if cpu is None else f"{cpu / len(times):.2f}"
    print(f"{name:44} {median:8.2f} {p99:8.2f} {each:>8} {len(times):8}", flush=True)


def headings(title):
    print(f"{title:44} {'median':>8} {'p99':>8} {'CPU':>8} {'calls':>8}")


def callers(world, counts):
    headings("calling an application with no gate, ms")
    with running(script("tests/clients/gated_app.js"), world.origin):
        for name, caller in {
            "Node's fetch, unsigned": by_node("fetch"),
            "JavaScript": by_node("js"),
            "httpx, unsigned": by_httpx,
            "Python": by_python,
            "notahuman mcp": by_node("mcp"),
            "notahuman fetch, from start to exit": by_program,
        }.items():
            for count in counts:
                report(name, *caller(f"{world.origin}/orders?page=2", count))


def guards(world, folder, count):
    headings("calling a guarded route from Python, ms")
    for framework in ["express", "next", "fastapi", "django"]:
        with site(framework, world, folder, log=subprocess.DEVNULL) as url:
            report(framework, by_python(url, count)[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", default="300,3000")
    counts = [int(count) for count in parser.parse_args().calls.split(",")]
    with (
        tempfile.TemporaryDirectory() as folder,
        deployed() as deployment,
        new_world(deployment["issuer"], Path(folder, "identity.json")) as world,
    ):
        os.environ.update(world.environment(), PATH=f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}")
        world.register()
        run(["notahuman", "allow", world.origin])
        callers(world, counts)
        guards(world, Path(folder), counts[0])


if __name__ == "__main__":
    main()
