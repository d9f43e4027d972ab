import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { AuthClient } from "@supabase/auth-js";
import { TOTP, URI } from "otpauth";
import { PASSWORD, press, signIn, signUp } from "./support/actors.js";
import { alert, confirm, storiesOf } from "./support/dashboard.js";
import { psql } from "./support/history.js";
import { inspect } from "./support/inspect.js";
import { eventually, startProduct, withPage } from "./support/product.js";
import { newVisitor } from "./support/proxy.js";

let product;
before(async () => (product = await startProduct()));
after(() => product.stop());

const story = storiesOf(() => product);
const sql = (statement) => psql(product, "-c", statement).trim();
/** The next step's code, as the present one may be used. */
const nextCode = (app) => app.generate({ timestamp: Date.now() + 30_000 });

async function enterCode(page, code, button = "Verify") {
  await page.getByLabel("Code from your authenticator app").fill(code);
  await press(page, button);
}

async function turnOn(page) {
  await page.goto("/account/second-factor");
  await press(page, "Set up");
  const app = new TOTP({ secret: (await page.innerText(".copyable pre")).trim() });
  await enterCode(page, "12345", "Turn on");
  assert.match(await alert(page), /wrong/);
  await inspect(page, "second-factor-setup");
  const used = app.generate();
  await enterCode(page, used.replace(/.../, "$& "), "Turn on");
  return { app, used, recovery: (await page.innerText(".copyable pre")).trim().split("\n") };
}

async function signInAgain(page, email) {
  await page.context().clearCookies();
  await signIn(page, email);
  assert.equal(await page.innerText("h1"), "Enter your code");
}

story("a second factor is set up, and each of its codes is good once", async (page, owner) => {
  const { app, used, recovery } = await turnOn(page);
  assert.equal(new Set(recovery).size, 10);
  await inspect(page, "recovery-codes");
  assert.equal((await owner.call("GET", "/me")).error.code, "INVALID_SESSION");

  await signInAgain(page, owner.email);
  await page.goto("/sites");
  assert.equal(await page.innerText("h1"), "Sign in");
  let spent = used;
  for (const code of [nextCode(app), ` ${recovery[0].toUpperCase()} `, recovery[1].replaceAll("-", "")]) {
    await signInAgain(page, owner.email);
    await enterCode(page, spent);
    assert.match(await alert(page), /wrong or has been used/);
    await enterCode(page, (spent = code));
    assert.equal(await page.innerText("h1"), "Welcome");
  }

  await page.goto("/account/second-factor");
  assert.match(await page.innerText("main"), /8 recovery codes/);
  await confirm(page, "Replace recovery codes");
  const [fresh] = (await page.innerText(".copyable pre")).trim().split("\n");
  sql("update sessions set signed_in_at = now() - interval '6 minutes'");
  await page.goto("/account/second-factor");
  await inspect(page, "second-factor");
  assert.equal(await page.getByRole("button", { name: "Turn off" }).count(), 0);
  await page.getByRole("link", { name: "Sign in again" }).click();
  await page.getByLabel("Password").fill(PASSWORD);
  await press(page, "Sign in");
  await enterCode(page, recovery[2]);
  assert.match(await alert(page), /wrong/);
  await inspect(page, "code");
  await enterCode(page, fresh);
  await confirm(page, "Turn off");
  await page.context().clearCookies();
  await signIn(page, owner.email);
  assert.equal(await page.innerText("h1"), "Welcome");
});

story("a reset of the password, by the mail that dev prints, still asks for the code", async (page, owner) => {
  const { recovery } = await turnOn(page);
  await page.context().clearCookies();
  const mailed = async () => {
    const seen = product.printed().length;
    await product.call("POST", "/auth/v1/recover", { email: owner.email });
    return eventually("dev prints the link", () => product.printed().slice(seen).match(/http\S+token_hash=(\w+)\S*/));
  };
  const { access_token } = await product.call("POST", "/auth/v1/verify", { type: "recovery", token_hash: (await mailed())[1] });
  assert.equal((await product.call("PUT", "/auth/v1/user", { password: "a thief's own" }, access_token)).details.reason, "insufficient_aal");

  await page.goto((await mailed())[0]);
  await page.getByLabel("Password").fill("another password");
  await press(page, "Set password");
  await enterCode(page, recovery[0]);
  assert.equal(await page.innerText("h1"), "Welcome");
});

test("@supabase/auth-js enrols a factor, passes it and removes it", async () => {
  const { email } = await signUp(product);
  const auth = new AuthClient({ url: `${product.issuer}/auth/v1`, headers: { "user-agent": newVisitor() }, autoRefreshToken: false, persistSession: false });
  const me = async () => product.call("GET", "/me", undefined, (await auth.getSession()).data.session.access_token);
  await auth.signInWithPassword({ email, password: PASSWORD });
  const { data: factor } = await auth.mfa.enroll({ factorType: "totp" });
  const app = URI.parse(factor.totp.uri);
  assert.deepEqual([app.issuer, app.label, app.secret.base32], ["localhost", email, factor.totp.secret]);
  const { data } = await auth.mfa.challengeAndVerify({ factorId: factor.id, code: app.generate() });
  assert.equal(data.recovery_codes.length, 10);
  assert.equal((await me()).user.email, email);

  await auth.signInWithPassword({ email, password: PASSWORD });
  assert.equal((await me()).error.details.reason, "insufficient_aal");
  const factorId = (await auth.mfa.listFactors()).data.totp[0].id;
  assert.ok((await auth.mfa.unenroll({ factorId })).error);
  assert.equal((await auth.mfa.challengeAndVerify({ factorId, code: "nonsense" })).error.code, "mfa_verification_failed");
  assert.ifError((await auth.mfa.challengeAndVerify({ factorId, code: nextCode(app) })).error);
  assert.equal((await me()).user.email, email);
  assert.ifError((await auth.mfa.unenroll({ factorId })).error);
  assert.deepEqual((await auth.mfa.listFactors()).data.all, []);
});

story("the account page lists the sessions, and ends one", async (page, owner) => {
  const userAgent = newVisitor().replace("Mozilla/5.0", "Mozilla/5.0 (X11; Linux x86_64) Gecko/20100101 Firefox/153.0");
  const otherBrowser = async (other) => {
    await signIn(other, owner.email);
    await page.goto("/account");
    const sessions = page.locator("#sessions tbody tr");
    assert.equal(await sessions.count(), 3);
    assert.match(await sessions.first().innerText(), /This session/i);
    await inspect(page, "sessions");
    await press(page, "End", sessions.filter({ hasText: "Firefox on Linux" }).filter({ hasText: userAgent.split("/").at(-1) }));
    assert.equal(await sessions.count(), 2);
    await other.goto("/sites");
    assert.equal(await other.innerText("h1"), "Sign in");
  };
  await withPage(product, otherBrowser, { userAgent });
  assert.equal((await owner.call("GET", "/me")).user.email, owner.email);
});
