import { AuthClient } from "@supabase/auth-js";

const { issuer, email } = JSON.parse(process.argv[2]);
const password = "a first password";
const auth = new AuthClient({ url: `${issuer}/auth/v1`, autoRefreshToken: false, persistSession: false });

async function statusOf({ data }) {
  const headers = { authorization: `Bearer ${data.session.access_token}` };
  return (await fetch(`${issuer}/api/v1/me`, { headers })).status;
}

const steps = {};
steps.signUp = (await auth.signUp({ email, password })).data.user.email;
steps.again = (await auth.signUp({ email, password })).error.code;
steps.wrong = (await auth.signInWithPassword({ email, password: "not the password" })).error.code;
steps.signedIn = await statusOf(await auth.signInWithPassword({ email, password }));
const refreshed = await auth.refreshSession();
steps.refreshed = await statusOf(refreshed);
steps.user = (await auth.getUser()).data.user.email;
steps.changed = (await auth.updateUser({ password: "a second password" })).error;
steps.signOut = (await auth.signOut()).error;
steps.signedOut = await statusOf(refreshed);
steps.newPassword = (await auth.signInWithPassword({ email, password: "a second password" })).error;
console.log(JSON.stringify(steps));
