// A plain OAuth client, as for any API behind the gate. It calls the server now, and again for each line that you type.
import { createInterface } from "node:readline";
import * as oauth from "openid-client";

const url = new URL(process.argv[2] ?? "http://localhost:3000/mcp");
// From your settings, and never from the server that you call.
const issuer = new URL(process.env.OAUTH_ISSUER);

const key = await crypto.subtle.importKey("jwk", JSON.parse(process.env.CLIENT_JWK), "Ed25519", false, ["sign"]);
// Plain HTTP is only for trying this on one machine.
const execute = ["localhost", "127.0.0.1"].includes(issuer.hostname) ? [oauth.allowInsecureRequests] : [];
const config = await oauth.discovery(issuer, process.env.CLIENT_ID, {}, oauth.PrivateKeyJwt(key), { execute });

const headers = new Headers({ "content-type": "application/json", accept: "application/json, text/event-stream" });
const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "greet" } });

async function greet() {
  let response = await fetch(url, { method: "POST", headers, body });
  if (response.status == 401) {
    const scope = /\bscope="([^"]*)"/.exec(response.headers.get("www-authenticate"))?.[1] ?? "access";
    // The resource is the URL that you call, so that no server is handed a token for another.
    const { access_token } = await oauth.clientCredentialsGrant(config, { resource: url.href, scope });
    headers.set("authorization", `Bearer ${access_token}`);
    response = await fetch(url, { method: "POST", headers, body });
  }
  const text = await response.text();
  if (!response.ok) throw new Error(`${response.status}: ${text}`);
  return JSON.parse(text.slice(text.indexOf("{"))).result.content[0].text;
}

const lines = createInterface(process.stdin)[Symbol.asyncIterator]();
do console.log(await greet());
while (!(await lines.next()).done);
