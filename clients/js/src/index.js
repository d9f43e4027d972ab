export * from "./agent.js";
export * from "./site.js";
export { signatureBase, signProof } from "./proof.js";

/** @typedef {import("./issuer.js").Challenge} Challenge */
/** @typedef {import("./issuer.js").Verified} Verified */
/** @typedef {import("./identity.js").Identity} Identity */
