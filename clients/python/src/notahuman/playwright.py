"""Answering the widget in a Playwright page. The origin is the browser's own, and never anything that the page says."""

from playwright import async_api, sync_api

from ._agent import Agent, AsyncAgent
from ._wire import Proved

_WAITING = ':is({})[data-challenge-url][data-status="pending"]'
_IS_VERIFIED = "element => element.dataset.status === 'verified'"


def prove_widget(
    agent: Agent, page: sync_api.Page | sync_api.Frame, *, selector: str = "*", timeout: float | None = None
) -> Proved:
    """Answers the first waiting widget that matches the CSS `selector`, and waits until its form has the token.

    For a widget in an iframe, pass that `Frame`. `timeout` is in milliseconds.
    """
    widget = page.wait_for_selector(_WAITING.format(selector), state="attached", timeout=timeout)
    assert widget
    # In this order: the handle dies with its document, so a page cannot show a challenge and then move to its origin.
    origin = page.url
    answer = agent.prove(widget.get_attribute("data-challenge-url") or "", origin=origin)
    page.wait_for_function(_IS_VERIFIED, arg=widget, timeout=timeout)
    return answer


async def prove_widget_async(
    agent: AsyncAgent, page: async_api.Page | async_api.Frame, *, selector: str = "*", timeout: float | None = None
) -> Proved:
    """`prove_widget`, for Playwright's async API."""
    widget = await page.wait_for_selector(_WAITING.format(selector), state="attached", timeout=timeout)
    assert widget
    origin = page.url
    answer = await agent.prove(await widget.get_attribute("data-challenge-url") or "", origin=origin)
    await page.wait_for_function(_IS_VERIFIED, arg=widget, timeout=timeout)
    return answer
