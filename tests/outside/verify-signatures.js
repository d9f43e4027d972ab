// Checks signed requests with Cloudflare's verifier, and a directory's response with another library. It prints how many
// requests passed, or throws.
import { createPublicKey } from "node:crypto";

import { createVerifier, httpbis } from "http-message-signatures";
import { verify } from "web-bot-auth";
import { verifierFromJWK } from "web-bot-auth/crypto";

const { url, headers, body, requests } = JSON.parse(process.argv[2]);
const [jwk] = JSON.parse(body).keys;

const key = { verify: createVerifier(createPublicKey({ key: jwk, format: "jwk" }), "ed25519") };
const options = { keyLookup: ({ keyid }) => (keyid === jwk.kid ? key : null), requiredParams: ["created", "expires"] };
if (!(await httpbis.verifyMessage(options, { status: 200, headers }, { method: "GET", url, headers: {} }))) {
  throw new Error("the directory's response is not signed by its key");
}
for (const { url, ...init } of requests) await verify(new Request(url, init), await verifierFromJWK(jwk));
console.log(requests.length);
