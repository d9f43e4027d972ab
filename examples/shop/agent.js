// An agent that checks out in a browser: Chrome, or the program that CHROMIUM names.
import { Agent } from "notahuman";
import { proveWidget } from "notahuman/playwright";
import { chromium } from "playwright-core";

const { CHROMIUM } = process.env;
const browser = await chromium.launch(CHROMIUM ? { executablePath: CHROMIUM } : { channel: "chrome" });
try {
  const page = await browser.newPage();
  await page.goto(process.argv[2] ?? "http://localhost:3000");
  await proveWidget(Agent.load(), page);
  await page.getByRole("button", { name: "Buy" }).click();
  console.log(await page.locator("#receipt").textContent());
} finally {
  await browser.close();
}
