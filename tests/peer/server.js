// oidc-provider at its fastest: a worker for each core, and Redis with auto-pipelining.
// Arguments: its port, Redis's port, the agents' public keys as a list of JWKs, and the site's secret.
// With `as-ours` after them, it binds each token to a resource and a scope, and takes the secret by Basic authentication.
import cluster from "node:cluster";
import { generateKeyPairSync } from "node:crypto";
import { availableParallelism } from "node:os";

const [port, redisPort, agentKeys, siteSecret, manner] = process.argv.slice(2);
const isAsOurs = manner == "as-ours";

if (cluster.isPrimary) {
  let starting = availableParallelism();
  cluster.on("listening", () => --starting || console.log("all workers listen"));
  const key = JSON.stringify(generateKeyPairSync("ed25519").privateKey.export({ format: "jwk" }));
  for (let worker = starting; worker > 0; worker--) cluster.fork({ SIGNING_KEY: key });
} else {
  const { Redis } = await import("ioredis");
  const { Provider, errors } = await import("oidc-provider");
  const redis = new Redis(Number(redisPort), "127.0.0.1", { enableAutoPipelining: true });

  const agents = JSON.parse(agentKeys).map((key, index) => ({
    client_id: `c${index}`,
    jwks: { keys: [key] },
    token_endpoint_auth_method: "private_key_jwt",
    grant_types: ["client_credentials"],
  }));
  const token_endpoint_auth_method = isAsOurs ? "client_secret_basic" : "client_secret_post";
  const site = { client_id: "site", client_secret: siteSecret, token_endpoint_auth_method, grant_types: [] };
  const getResourceServerInfo = (_, resource) => {
    const { origin } = new URL(resource);
    if (origin != "https://shop.example") throw new errors.InvalidTarget();
    return { audience: origin, scope: "access", accessTokenFormat: "opaque" };
  };

  const provider = new Provider(`http://127.0.0.1:${port}`, {
    adapter: (model) => ({
      upsert: (id, payload, seconds) => redis.set(`${model}:${id}`, JSON.stringify(payload), "EX", seconds),
      find: async (id) => JSON.parse(await redis.get(`${model}:${id}`)) ?? undefined,
    }),
    clients: [...agents, site].map((client) => ({
      ...client,
      id_token_signed_response_alg: "EdDSA",
      response_types: [],
      redirect_uris: [],
    })),
    features: {
      clientCredentials: { enabled: true },
      introspection: { enabled: true, allowedPolicy: () => true },
      devInteractions: { enabled: false },
      ...(isAsOurs && { resourceIndicators: { enabled: true, getResourceServerInfo } }),
    },
    jwks: { keys: [JSON.parse(process.env.SIGNING_KEY)] },
    ttl: { ClientCredentials: 600 },
  });
  provider.listen(Number(port), "127.0.0.1").keepAliveTimeout = 600_000;
}
