import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after, before, test } from "node:test";
import { AuthClient } from "@supabase/auth-js";
import { PASSWORD, press, signIn } from "./support/actors.js";
import { alert } from "./support/dashboard.js";
import { psql } from "./support/history.js";
import { inspect } from "./support/inspect.js";
import { startMailpit } from "./support/mailpit.js";
import { eventually, startProduct, withPage } from "./support/product.js";
import { newVisitor } from "./support/proxy.js";

let mail, product;
before(async () => {
  mail = await startMailpit();
  product = await startProduct(mail.settings);
});
after(() => Promise.all([product.stop(), mail.stop()]));

const story = (name, steps) => test(name, () => withPage(product, (page) => steps(page, newAddress())));
const newAddress = () => `${randomUUID()}@example.com`;
const notice = (page) => page.getByRole("status").innerText();
const sql = (statement) => psql(product, "-c", statement).trim();
const auth = (path, body) => product.call("POST", `/auth/v1/${path}`, body);
const session = (email, password = PASSWORD) => auth("token?grant_type=password", { email, password });
const client = () => new AuthClient({ url: `${product.issuer}/auth/v1`, headers: { "user-agent": newVisitor() }, autoRefreshToken: false, persistSession: false });

async function account(email) {
  await auth("signup", { email, password: PASSWORD });
  return (await auth("verify", { type: "signup", token_hash: (await mail.next(email, /Confirm/)).token })).access_token;
}

async function ask(page, path, button, email) {
  await page.goto(path);
  await page.getByLabel("E-mail").fill(email);
  await press(page, button);
}

async function choose(page, link, button, password) {
  await page.goto(link);
  await page.getByLabel("Password").fill(password);
  await press(page, button);
}

story("a sign-up is confirmed by a link that a scanner cannot use up, and that works once", async (page, email) => {
  await ask(page, "/signup?next=/agents", "Sign up", ` ${email.toUpperCase()} `);
  assert.match(await notice(page), /Open the link/);
  await inspect(page, "signup-by-mail");
  const { link, token, From } = await mail.next(email, /Confirm/);
  assert.deepEqual(From, { Name: "Example", Address: "verify@example.com" });
  for (const method of ["HEAD", "GET"]) assert.equal((await fetch(link, { method })).status, 200);
  assert.equal(sql(`select count(*) from users where email = '${email}'`), "0");

  await choose(page, link, "Create account", "short");
  assert.match(await alert(page), /8 to 256/);
  await inspect(page, "confirm");
  await choose(page, link, "Create account", PASSWORD);
  assert.equal(page.url(), `${product.issuer}/agents`);
  assert.match(product.operate("users", "list"), new RegExp(`sign-up .* confirmed +${email}`));
  await page.goto(link);
  assert.match(await alert(page), /used or has expired/);
  assert.ok(!product.printed().includes(token));
});

story("a stranger's sign-ups neither hold an address nor choose its password", async (page, email) => {
  const planted = { email, password: "the stranger's own" };
  for (let count = 0; count < 10; count++) assert.equal((await auth("signup", planted)).email, email);
  assert.equal((await auth("signup", planted)).details.limit, "mail.recipient");
  assert.equal((await session(email, planted.password)).error_code, "invalid_credentials");

  const [first, second] = [await mail.next(email, /Confirm/), await mail.next(email, /Confirm/)];
  await choose(page, first.link, "Create account", PASSWORD);
  assert.equal((await auth("verify", { type: "signup", token_hash: second.token })).error_code, "otp_expired");
  assert.equal((await session(email, planted.password)).error_code, "invalid_credentials");
  assert.equal((await session(email)).user.email, email);

  // Through the API no password is typed again, so of two rivals neither is taken, while a repeat is no rival.
  for (const [passwords, expected] of [[[planted.password, PASSWORD], "invalid_credentials"], [[PASSWORD, PASSWORD], undefined]]) {
    const email = newAddress();
    for (const password of passwords) await auth("signup", { email, password });
    assert.ok((await auth("verify", { type: "signup", token_hash: (await mail.next(email, /Confirm/)).token })).access_token);
    for (const password of passwords) assert.equal((await session(email, password)).error_code, expected);
  }
});

story("no answer shows whether an address has an account", async (page, taken) => {
  const [mine, answers] = [await account(newAddress()), []];
  await account(taken);
  for (const email of [taken, newAddress()]) {
    const seen = [
      await auth("recover", { email }),
      await auth("resend", { email, type: "signup" }),
      { ...(await auth("signup", { email, password: "another password" })), id: "" },
      await session(email, "another password"),
      await product.call("PUT", "/auth/v1/user", { email }, mine),
    ];
    for (const [path, button] of [["/signup", "Sign up"], ["/recover", "Send link"]]) {
      await ask(page, path, button, email);
      seen.push(await page.content());
    }
    answers.push(JSON.stringify(seen).replaceAll(email, "ADDRESS"));
  }
  assert.equal(answers[0], answers[1]);
  assert.equal((await mail.next(taken, /has an account/)).token, null);
  assert.ok((await session(taken)).access_token);
});

story("a password is reset while the mail server is down for a while, by an account from before there was one", async (page, email) => {
  const password = product.operate("users", "add", email).trim().split(" ").at(-1);
  const { access_token } = await session(email, password);
  await mail.whileDown(async () => {
    await page.goto("/signin");
    await ask(page, await page.getByRole("link", { name: "Forgot your password?" }).getAttribute("href"), "Send link", email);
    assert.match(await notice(page), /If .* has an account/);
    await eventually("it is tried again", () => sql(`select attempts > 1 from mail_queue where recipient = '${email}'`) == "t");
  });
  await inspect(page, "recover");
  const { link, token } = await mail.next(email, /Reset/);
  await auth("recover", { email });
  const spare = await mail.next(email, /Reset/);
  assert.equal((await auth("verify", { type: "signup", token_hash: token })).error_code, "otp_expired");
  await page.goto(link);
  assert.equal((await product.call("GET", "/me", undefined, access_token)).user.email, email);

  await choose(page, link, "Set password", PASSWORD);
  assert.equal(await page.innerText("h1"), "Welcome");
  assert.equal((await product.call("GET", "/me", undefined, access_token)).error.code, "INVALID_SESSION");
  assert.equal((await session(email, password)).error_code, "invalid_credentials");
  await mail.next(email, /password was changed/);
  for (const token_hash of [token, spare.token]) assert.equal((await auth("verify", { type: "recovery", token_hash })).error_code, "otp_expired");
  assert.ok(product.printed().includes("could not send a mail") && !product.printed().includes("p@ss"));
});

story("a link expires, also while its page is open", async (page, email) => {
  await account(email);
  await auth("recover", { email });
  await page.goto((await mail.next(email, /Reset/)).link);
  assert.equal(sql(`update mail_links set expires_at = expires_at - interval '1 hour' where email = '${email}' returning purpose`), "recovery");
  await page.getByLabel("Password").fill("another password");
  await press(page, "Set password");
  assert.match(await alert(page), /used or has expired/);
  assert.ok((await session(email)).access_token);
});

story("an address changes once the new one confirms it, and the old one is told", async (page, email) => {
  const next = newAddress();
  await account(email);
  await auth("recover", { email });
  await signIn(page, email);
  await page.goto("/account");
  for (const password of ["not the password", PASSWORD]) {
    await page.getByLabel("New address").fill(next);
    await page.getByLabel("Your password").fill(password);
    await press(page, "Change address");
    if (password != PASSWORD) assert.equal(await alert(page), "The current password is not right.");
  }
  await inspect(page, "account-with-mail");
  await withPage(product, async (phone) => {
    await phone.goto((await mail.next(next, /Confirm/)).link);
    assert.equal((await session(next)).error_code, "invalid_credentials");
    await press(phone, "Change address");
    assert.deepEqual(await phone.context().cookies(), []);
  });
  assert.ok((await session(next)).access_token);
  assert.equal((await session(email)).error_code, "invalid_credentials");
  assert.ok((await mail.next(email, /address was changed/)).Text.includes(next));
  assert.equal((await auth("verify", { type: "recovery", token_hash: (await mail.next(email, /Reset/)).token })).error_code, "otp_expired");
});

story("an invitation comes by mail, and leads a newcomer through confirming to the organisation", async (page, email) => {
  const owner = await account(newAddress());
  const { organization } = await product.call("POST", "/organizations", { name: "Zoë & <Co>" }, owner);
  await product.call("POST", `/organizations/${organization.id}/invitations`, { email, role: "editor" }, owner);
  const { link, Text } = await mail.next(email, /invit/i);
  assert.ok(Text.includes("Zoë & <Co>"));
  await page.goto(link);
  await page.getByRole("link", { name: "Create an account" }).click();
  await page.waitForURL("**/signup?*", { waitUntil: "load" });
  await press(page, "Sign up");
  await choose(page, (await mail.next(email, /Confirm/)).link, "Create account", PASSWORD);
  await press(page, "Join");
  const { members } = await product.call("GET", `/organizations/${organization.id}/members`, undefined, owner);
  assert.equal(members.find((member) => member.email == email).role, "editor");
});

test("a message that the server refuses for good is dropped", async () => {
  await auth("signup", { email: "nobody@elsewhere.example", password: PASSWORD });
  await eventually("the refusal is logged", () => product.printed().includes("the server answered 550"));
  await eventually("it is given up", () => sql("select count(*) from mail_queue where recipient like 'nobody@%'") == "0");
});

test("@supabase/auth-js signs up, resends, resets and changes its address", async () => {
  const [email, next, first, second] = [newAddress(), newAddress(), client(), client()];
  const data = async (call) => {
    const { data, error } = await call;
    assert.ifError(error);
    return data;
  };
  const verify = async (by, type, address, subject) => data(by.verifyOtp({ type, token_hash: (await mail.next(address, subject)).token }));

  const pending = await data(first.signUp({ email, password: PASSWORD, options: { emailRedirectTo: "https://elsewhere.example" } }));
  assert.deepEqual([pending.session, pending.user.email], [null, email]);
  assert.ok((await mail.next(email, /Confirm/)).link.startsWith(`${product.issuer}/confirm?`));
  await data(first.resend({ type: "signup", email }));
  assert.ok((await verify(first, "email", email, /Confirm/)).session);
  await data(first.signInWithPassword({ email, password: PASSWORD }));

  await data(second.resetPasswordForEmail(email));
  await verify(second, "recovery", email, /Reset/);
  await data(second.updateUser({ password: "a second password" }));
  await mail.next(email, /password was changed/);
  assert.ok((await first.getUser()).error);

  assert.equal((await data(second.updateUser({ email: next }))).user.new_email, next);
  await mail.next(next, /Confirm/);
  await data(second.resend({ type: "email_change", email: next }));
  await verify(second, "email_change", next, /Confirm/);
  assert.equal((await data(second.getUser())).user.email, next);
  await data(first.signInWithPassword({ email: next, password: "a second password" }));
});
