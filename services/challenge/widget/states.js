// What the widget says.

/** @import { Refusal } from "./issuer.js" */
/** @import { State } from "./view.js" */

/** The issuer's own messages speak to a program. @type {Record<string, string | undefined>} */
const CAUSES = {
  ORIGIN_NOT_ALLOWED: `${location.origin} is not one of this site's origins. Its owner can add it in the dashboard, or use the test key.`,
  AGENT_NOT_ALLOWED: "The site does not admit that agent.",
  AGENT_UNKNOWN: "The agent is deleted.",
  AGENT_REVOKED: "The agent is revoked.",
  KEY_REVOKED: "The agent's key is revoked.",
};

/** @param {Refusal} refusal */
const cause = ({ code, message }) => CAUSES[code] ?? message;

const TITLE = "Agent verification";

/** @type {State} */
export const idle = { status: "idle", title: TITLE, sentence: "It starts when the page asks for it." };

/** @type {State} */
export const loading = { status: "loading", title: TITLE, sentence: "Getting a challenge…" };

/** @type {State} */
export const expired = { status: "expired", title: "Not verified", sentence: "The verification has expired." };

/** @type {State} */
export const rejected = { status: "rejected", title: "Not verified", sentence: "The challenge was rejected." };

/** @param {Refusal} trouble @returns {State} */
export const retrying = ({ message }) => ({ status: "loading", title: `${TITLE} is interrupted`, sentence: `${message} Trying again…` });

/** @param {Refusal} refusal @returns {State} */
export const error = (refusal) => ({ status: "error", title: `${TITLE} is not available`, sentence: cause(refusal) });

/**
 * @param {{challenge_url: string, mode: string}} challenge
 * @param {Refusal} [lost] Why the proof before this challenge stopped counting.
 * @returns {State}
 */
export const pending = ({ challenge_url, mode }, lost) => ({
  status: "pending",
  title: "Waiting for an agent",
  sentence: `${lost ? `The last proof no longer counts. ${cause(lost)} ` : ""}Agents: sign the challenge at this link with your key to continue.`,
  link: challenge_url,
  note: mode == "test" ? "Test mode: Simulate stands in for an agent." : `A person? ${lost ? "This" : "Nothing is wrong: this"} step is for your AI agent.`,
});

/** @param {{agent: {id: string, name: string, domain?: string | null}, mode: string}} result @returns {State} */
export const verified = ({ agent, mode }) => ({
  status: "verified",
  title: `Agent verified${mode == "test" ? " (test mode)" : ""}`,
  // The marks keep a name's direction from reordering what follows it.
  sentence: `“\u2068${agent.name}\u2069” (${agent.id}) may continue.`,
  // Said either way, so that no name can pass for it. A domain comes as punycode, and stays so.
  note: `${agent.domain ? `Proven domain: ${agent.domain}` : "No proven domain"}. The name is its own choice.`,
});
