import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { text } from "node:stream/consumers";
import { after, before, describe, test } from "node:test";
import { PASSWORD, press, signIn, signUp } from "./support/actors.js";
import { listen, startProduct, withPage } from "./support/product.js";

/** A stand-in for Supabase Auth, with one user, whose address needs confirming. */
function supabase(email) {
  const user = { id: randomUUID(), email };
  let password = PASSWORD;
  let session = {};
  const open = () => [200, (session = { access_token: `Jwt.${randomUUID()}`, refresh_token: `Re${randomUUID()}` })];
  const refused = [400, { msg: "Invalid login credentials" }];
  return listen(async (request, response) => {
    const body = JSON.parse((await text(request)) || "{}");
    const signedIn = (answer) => (request.headers.authorization == `Bearer ${session.access_token}` ? answer() : [403, { msg: "Bad JWT" }]);
    const [status, answer] = {
      "POST /signup": () => [200, user],
      "POST /token?grant_type=password": () => (body.password == password ? open() : refused),
      "POST /token?grant_type=refresh_token": () => (body.refresh_token == session.refresh_token ? open() : refused),
      "GET /user": () => signedIn(() => [200, user]),
      "PUT /user": () => signedIn(() => ((password = body.password), [200, user])),
      "POST /logout?scope=local": () => signedIn(() => ((session = {}), [204])),
    }[`${request.method} ${request.url.replace("/auth/v1", "")}`]();
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(answer));
  });
}

async function liveThroughASession(page, email) {
  const browser = page.context();
  await signIn(page, email, "not the password");
  assert.equal(await page.getByRole("alert").innerText(), "Invalid login credentials");

  await page.goto("/account");
  await page.getByLabel("E-mail").fill(email);
  await page.getByLabel("Password").fill(PASSWORD);
  await press(page, "Sign in");
  const cookies = await browser.cookies();
  assert.deepEqual(cookies.map(({ httpOnly, sameSite }) => [httpOnly, sameSite]), [[true, "Lax"], [true, "Lax"]]);

  // An hour on, only the refresh token is left.
  await browser.clearCookies({ name: "notahuman_access" });
  await page.getByLabel("Display name").fill("Ada");
  await press(page, "Save profile");
  assert.equal(await page.innerText(".who a"), "Ada");

  await page.getByLabel("New password").fill("another password");
  await page.getByLabel("The same again").fill("another password");
  await press(page, "Change password");
  const last = await browser.cookies();
  await press(page, "Sign out");
  assert.deepEqual(await browser.cookies(), []);
  await browser.addCookies(last);
  await page.goto("/sites");
  assert.equal(await page.innerText("h1"), "Sign in");
  await signIn(page, email, "another password");
  assert.equal(await page.innerText("h1"), "Welcome");
}

describe("the built-in provider", () => {
  let product;
  before(async () => (product = await startProduct()));
  after(() => product.stop());

  test("a session is opened, renewed and ended", () =>
    withPage(product, async (page) => liveThroughASession(page, (await signUp(product)).email)));

  test("a form from another origin does nothing, even on the same site", () =>
    withPage(product, async (page) => {
      const owner = await signUp(product);
      await signIn(page, owner.email);
      const html = `<form method="post" action="${product.issuer}/agents"><input name="name" value="Planted"><button>Go</button>`;
      const other = await listen((_, response) => response.setHeader("content-type", "text/html").end(html));
      await page.goto(`http://localhost:${other.port}`);
      await press(page, "Go").finally(other.close);
      assert.match(await page.getByRole("alert").innerText(), /came from another site/);
      for (const headers of [{}, { origin: "null" }, { origin: other.origin }]) {
        assert.equal((await page.request.post("/agents", { form: { name: "Planted" }, headers })).status(), 403);
      }
      assert.deepEqual((await owner.call("GET", "/agents")).agents, []);
    }));
});

test("with Supabase, a session is opened, renewed and ended", async (context) => {
  const provider = await supabase("ada@example.com");
  const product = await startProduct({ SUPABASE_URL: provider.origin, SUPABASE_KEY: "anon" });
  context.after(() => Promise.all([product.stop(), provider.close()]));
  await withPage(product, async (page) => {
    await page.goto("/signup");
    await page.getByLabel("E-mail").fill("ada@example.com");
    await page.getByLabel("Password").fill(PASSWORD);
    await press(page, "Sign up");
    await page.getByText("Confirm your address").waitFor();
    await liveThroughASession(page, "ada@example.com");
  });
});

test("under an HTTPS public URL, cookies are Secure and bound to the host", async (context) => {
  const product = await startProduct({ PUBLIC_URL: "https://localhost:PORT" });
  context.after(() => product.stop());
  const body = new URLSearchParams({ email: "ada@example.com", password: PASSWORD });
  const headers = { origin: product.issuer.replace("http", "https") };
  const response = await fetch(`${product.issuer}/signup`, { method: "POST", headers, body, redirect: "manual" });
  assert.equal(response.headers.getSetCookie().filter((cookie) => /^__Host-.*; Secure$/.test(cookie)).length, 2);
});
