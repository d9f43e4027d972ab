"""An agent that checks out in a browser: Chrome, or the program that CHROMIUM names."""

import os
import sys

from notahuman import Agent
from notahuman.playwright import prove_widget
from playwright.sync_api import sync_playwright

with sync_playwright() as playwright:
    program = os.environ.get("CHROMIUM")
    page = playwright.chromium.launch(executable_path=program, channel=None if program else "chrome").new_page()
    page.goto(sys.argv[1] if len(sys.argv) > 1 else "http://localhost:3000")
    prove_widget(Agent.load(), page)
    page.get_by_role("button", name="Buy").click()
    print(page.locator("#receipt").text_content())
