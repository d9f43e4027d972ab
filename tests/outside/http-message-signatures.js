import { createPrivateKey } from "node:crypto";

import { createSigner, httpbis } from "http-message-signatures";

import { challenge, created, expires, isDictionary, jwk, request, send } from "./send.js";

const signed = await httpbis.signMessage(
  {
    key: createSigner(createPrivateKey({ key: jwk, format: "jwk" }), "ed25519", jwk.kid),
    fields: ["@method", "@target-uri", "@authority", isDictionary ? '"signature-agent";key="bot"' : "signature-agent"],
    params: ["created", "expires", "keyid", "alg", "nonce", "tag"],
    paramValues: { created, expires, nonce: challenge.nonce, tag: "web-bot-auth" },
  },
  request,
);
await send(signed.headers);
