import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after, before, test } from "node:test";
import { PASSWORD, press, signIn, signUp } from "./support/actors.js";
import { startCompany } from "./support/company.js";
import { alert } from "./support/dashboard.js";
import { inspect } from "./support/inspect.js";
import { startProduct, withPage } from "./support/product.js";

let company, open, closed;
before(async () => {
  company = await startCompany();
  const instead = { SIGNUP: "closed", PASSWORDS: "off", OIDC_DOMAINS: " @Example.com, bücher.example" };
  [open, closed] = await Promise.all([startProduct(company.settings), startProduct({ ...company.settings, ...instead })]);
  company.register(open, closed);
});
after(() => Promise.all([open.stop(), closed.stop(), company.close()]));

const BUTTON = { name: "Continue with your company" };

function employee(claims) {
  const subject = randomUUID();
  company.people[subject] = { email: `${subject}@example.com`, email_verified: true, ...claims };
  return subject;
}

async function answerAs(page, subject, button = "Allow") {
  await page.getByLabel("Name", { exact: true }).fill(subject);
  await press(page, button);
}

async function enter(page, subject, from = "/signin") {
  await page.context().clearCookies();
  await page.goto(from);
  await page.getByRole("link", BUTTON).click();
  await answerAs(page, subject);
}

const accessCookie = async (page) => (await page.context().cookies()).find(({ name }) => name.endsWith("notahuman_access"));

/** The user of the browser's session, if it has one. */
async function userOf(page, product) {
  const cookie = await accessCookie(page);
  return cookie && (await product.call("GET", "/me", undefined, cookie.value)).user;
}

async function assertRefused(page, product, saying) {
  assert.match(await alert(page), saying);
  assert.equal(await userOf(page, product), undefined);
}

test("an account is tied to its subject, and never to an address", () =>
  withPage(open, async (page) => {
    const namesake = await signUp(open);
    const ada = employee({ email: namesake.email.toUpperCase(), name: "Ada <b>L</b>" });
    await page.goto("/signin");
    await inspect(page, "signin-with-company");
    await enter(page, ada, "/agents");
    assert.equal(page.url(), `${open.issuer}/agents`);
    assert.equal(await page.innerText(".who a"), "Ada <b>L</b>");
    const first = await userOf(page, open);
    assert.equal(first.email, namesake.email);
    assert.notEqual(first.id, (await namesake.call("GET", "/me")).user.id);
    await page.goto("/account");
    assert.equal(await page.getByLabel("Current password").count(), 0);

    company.people[ada].email = "renamed@example.com";
    await enter(page, ada);
    assert.deepEqual(await userOf(page, open), { ...first, email: "renamed@example.com" });
    await enter(page, employee({ email: "renamed@example.com" }));
    assert.notEqual((await userOf(page, open)).id, first.id);

    assert.match(open.operate("users", "list"), new RegExp(`${first.id} .* company `));
    open.operate("users", "disable", first.id);
    await enter(page, ada);
    await assertRefused(page, open, /disabled/);
  }));

test("a wrong nonce, audience, issuer, time or signature fails, and so does an unverified address", () =>
  withPage(open, async (page) => {
    const ada = employee();
    for (const [claims, saying] of [
      [{ nonce: "another" }, /nonce/],
      [{ nonce: undefined }, /nonce/],
      [{ aud: "another-client" }, /audience/],
      [{ aud: ["notahuman", "another-client"], azp: "another-client" }, /audience/],
      [{ aud: undefined }, /lacks a claim/],
      [{ iss: "https://another.example" }, /issuer/],
      [{ exp: 1_700_000_000 }, /expired/],
      [{ forged: true }, /not signed/],
      [{ sub: "another" }, /two different people/],
    ]) {
      company.wrongClaims = claims;
      await enter(page, ada).finally(() => (company.wrongClaims = undefined));
      await assertRefused(page, open, saying);
    }
    for (const email_verified of [false, undefined]) {
      company.people[ada].email_verified = email_verified;
      await enter(page, ada);
      await assertRefused(page, open, /not verified/);
    }
    assert.ok(!open.operate("users", "list").includes(ada));
  }));

test("an answer counts only in the browser that asked, with its state, and once", () =>
  withPage(open, async (page) => {
    const begin = async (page) => {
      await page.goto("/signin");
      await page.getByRole("link", BUTTON).click();
      await page.getByLabel("Name").waitFor();
    };
    await begin(page);
    await answerAs(page, "", "Deny");
    await assertRefused(page, open, /did not let you in/);

    // Without its cookie the answer is refused unread, and so its code stays good.
    await begin(page);
    const attempt = (await page.context().cookies()).filter(({ name }) => name.endsWith("notahuman_company"));
    await page.context().clearCookies({ name: attempt[0].name });
    await answerAs(page, employee());
    const answer = page.url();
    await assertRefused(page, open, /another browser/);
    await withPage(open, async (victim) => {
      await begin(victim);
      await victim.goto(answer);
      await assertRefused(victim, open, /another browser/);
    });
    const replay = async (url) => {
      await page.context().clearCookies();
      await page.context().addCookies(attempt);
      await page.goto(url);
    };
    await replay(answer.replace(/state=./, "state=!"));
    await assertRefused(page, open, /another browser/);
    await replay(answer);
    assert.ok(await userOf(page, open));
    await replay(answer);
    await assertRefused(page, open, /works once/);
  }));

test("an account with a password connects company sign-in, which then leads to it", () =>
  withPage(open, async (page) => {
    const [owner, other, ada] = [await signUp(open), await signUp(open), employee({ email_verified: false })];
    const connect = async (email) => {
      await page.context().clearCookies();
      await signIn(page, email);
      await page.goto("/account");
      await page.getByRole("button", { name: "Connect" }).click();
      await answerAs(page, ada);
    };
    await connect(owner.email);
    assert.match(await page.getByRole("status").innerText(), /connected/);
    await inspect(page, "account-with-company");
    await connect(other.email);
    assert.match(await alert(page), /another account/);
    await enter(page, ada);
    assert.deepEqual(await userOf(page, open), (await owner.call("GET", "/me")).user);
  }));

test("instead of passwords and with sign-up closed, it admits its domains, the invited and whom the operator adds", () =>
  withPage(closed, async (page) => {
    const password = closed.operate("users", "add", "old@example.com").trim().split(" ").at(-1);
    for (const [path, body] of [["token?grant_type=password", { email: "old@example.com", password }], ["signup", { email: "new@example.com", password: PASSWORD }]]) {
      assert.equal((await closed.call("POST", `/auth/v1/${path}`, body)).error_code, "email_provider_disabled");
    }
    await page.goto("/signin");
    assert.equal(await page.getByLabel("Password").count(), 0);
    await inspect(page, "signin-only-company");

    for (const email of ["ada@EXAMPLE.com", "zoe@xn--bcher-kva.example"]) {
      await enter(page, employee({ email }));
      assert.equal((await userOf(page, closed)).email, email.toLowerCase());
    }
    await enter(page, employee({ email_verified: false }));
    await assertRefused(page, closed, /not verified/);
    let outsider;
    for (const email of ["eve@notexample.com", "eve@sub.example.com", "eve@example.com.example"]) {
      await enter(page, (outsider = employee({ email })));
      await assertRefused(page, closed, new RegExp(`Sign-up is closed.*${outsider}`));
    }
    closed.operate("users", "add", "eve@example.com.example", "--oidc-subject", outsider);
    await enter(page, outsider);
    assert.ok(await userOf(page, closed));

    const [{ id }, { value: token }] = [await userOf(page, closed), await accessCookie(page)];
    const invitation = await closed.call("POST", `/organizations/${id}/invitations`, { email: "guest@other.example", role: "viewer" }, token);
    const [guest, invited] = [employee({ email: "guest@other.example" }), `/signup?next=${encodeURIComponent(`/invitation?token=${invitation.token}`)}`];
    await enter(page, guest, invited);
    await assertRefused(page, closed, /Sign-up is closed/);
    closed.operate("organizations", "allow-invitations", id);
    await enter(page, guest, invited);
    assert.equal(page.url(), invitation.url);
    assert.equal((await userOf(page, closed)).email, "guest@other.example");

    const moved = employee();
    closed.operate("users", "connect", "old@example.com", moved);
    await enter(page, moved);
    assert.equal((await userOf(page, closed)).email, "old@example.com");
  }));
