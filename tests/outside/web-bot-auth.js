import { signatureHeaders } from "web-bot-auth";
import { signerFromJWK } from "web-bot-auth/crypto";

import { challenge, created, expires, isDictionary, jwk, request, send } from "./send.js";

const components = isDictionary
  ? ["@authority", { name: "signature-agent", parameters: new Map([["key", "bot"]]) }]
  : undefined;
const options = { created, expires, nonce: challenge.nonce, components };
await send(await signatureHeaders(new Request(request.url, request), await signerFromJWK(jwk), options));
