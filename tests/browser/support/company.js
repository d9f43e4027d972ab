// A company's provider: the certified `oidc-provider`, with a sign-in page of our own that asks only for a name.
import { createPrivateKey, generateKeyPairSync, sign } from "node:crypto";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";
import { listen } from "./product.js";
import { certificate } from "./proxy.js";

const CLIENT = { client_id: "notahuman", client_secret: "a secret: with+marks/=" };
const newKey = () => generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey;

export async function startCompany() {
  let handle;
  const server = await listen((request, response) => handle(request, response), Boolean(certificate));
  const jwk = { ...newKey().export({ format: "jwk" }), kid: "first" };
  const company = {
    /** Each subject's claims. */
    people: {},
    /** Claims that replace those of the next ID tokens, which the provider's key still signs unless `forged` is set. */
    wrongClaims: undefined,
    settings: { OIDC_ISSUER: `${server.origin}/`, OIDC_CLIENT_ID: CLIENT.client_id, OIDC_CLIENT_SECRET: CLIENT.client_secret },
    origin: server.origin,
    close: server.close,

    /** Registers the products, whose addresses are known only once they run. */
    register(...products) {
      const provider = new Provider(server.origin, {
        clients: [{ ...CLIENT, redirect_uris: products.map(({ issuer }) => `${issuer}/signin/company/callback`) }],
        jwks: { keys: [jwk] },
        cookies: { keys: ["for the tests"] },
        pkce: { required: () => true },
        claims: { email: ["email", "email_verified"], profile: ["name"] },
        features: { devInteractions: { enabled: false } },
        ttl: { AccessToken: 600, Grant: 600, IdToken: 600, Interaction: 600, Session: 600 },
        findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...company.people[sub] }) }),
      });
      provider.use(async (context, next) => {
        await next();
        if (company.wrongClaims && context.body?.id_token) context.body.id_token = alter(context.body.id_token, company.wrongClaims, jwk);
      });
      const routes = provider.callback();
      handle = (request, response) => (request.url.startsWith("/interaction/") ? interact(provider, request, response) : routes(request, response));
    },
  };
  return company;
}

async function interact(provider, request, response) {
  if (request.method == "GET") {
    const form = '<form method="post"><label>Name<input name="name"></label><button>Allow</button><button name="deny">Deny</button></form>';
    return response.writeHead(200, { "content-type": "text/html" }).end(`<!doctype html><link rel="icon" href="data:,">${form}`);
  }
  const form = new URLSearchParams(await text(request));
  if (form.has("deny")) return provider.interactionFinished(request, response, { error: "access_denied" });
  const accountId = form.get("name");
  const grant = new provider.Grant({ accountId, clientId: CLIENT.client_id });
  grant.addOIDCScope("openid email profile");
  await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
}

function alter(token, { forged, ...claims }, jwk) {
  const [header, payload] = token.split(".");
  const altered = { ...JSON.parse(Buffer.from(payload, "base64url")), ...claims };
  const signed = `${header}.${Buffer.from(JSON.stringify(altered)).toString("base64url")}`;
  const key = forged ? newKey() : createPrivateKey({ key: jwk, format: "jwk" });
  return `${signed}.${sign("sha256", Buffer.from(signed), key).toString("base64url")}`;
}
