"""The same operations on each SDK, so that one set of tests holds them all to one behaviour."""

import asyncio
import inspect
import json
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import notahuman
from support import run, script


def python(agent, site):
    async def result(value):
        return await value if inspect.isawaitable(value) else value

    async def register(issuer, token, replace=False, retire=False):
        return (await result(agent.register(issuer, token, replace=replace, retire=retire))).whoami()

    async def fetch(url, body=None, options=None):
        response = await result(agent.load(**options or {}).fetch(url, method="POST" if body else "GET", content=body))
        return [response.status_code, response.text]

    async def fetch_each(url, options):
        one = agent.load()
        return [(await result(one.fetch(url, **each))).status_code for each in options]

    async def fetch_waiting(url, max_wait):
        return (await result(agent.load(max_wait=max_wait).fetch(url, method="POST", content="an order"))).status_code

    async def fetch_at_once(url, count):
        with ThreadPoolExecutor(count) as threads:
            begun = threads.map(lambda _: agent.load().fetch(url), range(count))
        return [response.status_code for response in await asyncio.gather(*map(result, begun))]

    async def fetch_later(url, delays):
        now, statuses = time.time, []
        for delay in delays:
            with patch("time.time", lambda delay=delay: now() + delay):
                statuses.append((await result(agent.load().fetch(url))).status_code)
        return statuses

    def directory(url):
        content, headers = agent.init_directory(url).directory_response()
        return [headers, content.decode()]

    async def guard(options, token):
        try:
            await result(site(**options).guard(token, action="checkout"))
        except notahuman.Denied as denied:
            return [denied.status, denied.headers.get("retry-after")]

    operations = {
        "register": register,
        "fetch": fetch,
        "fetch_each": fetch_each,
        "fetch_waiting": fetch_waiting,
        "fetch_at_once": fetch_at_once,
        "fetch_later": fetch_later,
        "directory": directory,
        "whoami": lambda: agent.load().whoami(),
        "guard": guard,
        "sign": lambda challenge, key, created: notahuman.sign_proof(challenge, key, created),
        "base": notahuman.signature_base,
        "prove": lambda challenge, origin, options=None: agent.load(**options or {}).prove(challenge, origin=origin),
        "verify": lambda options, token, expected: site(**options).verify(token, **expected),
        "issuers": lambda identities: [agent(identity).whoami()[0]["issuer"] for identity in identities],
    }

    def call(name, *arguments):
        try:
            return asyncio.run(result(operations[name](*arguments)))
        except notahuman.NotAHumanError as error:
            return {"code": error.code, "message": str(error)}
        except (TypeError, ValueError) as error:
            return {"code": "MISUSE", "message": str(error)}

    return call


# Copied once, as some tests run several at a time.
DRIVER = script("tests/clients/sdk.js")


def javascript(*call):
    return json.loads(run([*DRIVER, json.dumps(call)]))


SDKS = {
    "js": javascript,
    "python": python(notahuman.Agent, notahuman.Site),
    "python-async": python(notahuman.AsyncAgent, notahuman.AsyncSite),
}
