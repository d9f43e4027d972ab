// Keeps the parts of a page that are marked `data-live` up to date, and says so when it cannot.

const INTERVAL = 2000;
const LONGEST_INTERVAL = 10_000;

const regions = [...document.querySelectorAll("[data-live]")];
const toggle = /** @type {HTMLInputElement | null} */ (document.getElementById("live"));
const notice = /** @type {HTMLElement} */ (document.getElementById("live-status"));
/** The owner's own choice. The box is also cleared while updates fail. */
let isWanted = toggle?.checked ?? true;

/**
 * This page as it is now. Unlike `fetch`, XHR parses it, which needs no exception from Trusted Types.
 * @returns {Promise<XMLHttpRequest>}
 */
const reread = () =>
  new Promise((resolve) => {
    const request = Object.assign(new XMLHttpRequest(), { responseType: "document", timeout: 5000 });
    request.onloadend = () => resolve(request);
    request.open("GET", location.href);
    request.setRequestHeader("x-live-update", "1");
    // Another tab may have chosen another organisation since.
    request.setRequestHeader("notahuman-organization", document.querySelector("[name=shown_in]")?.getAttribute("value") ?? "");
    request.send();
  });

/** @param {Document} page */
const accountOf = (page) => page.querySelector("[name=shown_to]")?.getAttribute("value");

/**
 * Why the answer is not this page, if it is not.
 * @param {XMLHttpRequest} answer
 */
function failure({ status, responseURL, response }) {
  if (status == 0) return "the server cannot be reached. Trying again.";
  if (status == 401 || new URL(responseURL).pathname != location.pathname) return "you are signed out. Load the page again.";
  if (status == 429 || status >= 500) return "the service is busy or partly down. Trying again.";
  if (status == 403) return "you no longer have access to it, or another account is signed in. Load the page again.";
  if (status != 200) return "what it shows is gone, or another account is signed in. Load the page again.";
  if (accountOf(response) != accountOf(document)) return "another account is signed in. Load the page again.";
}

/**
 * Replacing a region would take away the focus, the open dialog or the selection in it.
 * @param {Element} region
 */
function isInUse(region) {
  const selection = getSelection();
  const hasSelection = selection?.type == "Range" && selection.getRangeAt(0).intersectsNode(region);
  return hasSelection || region.querySelector(":focus-visible, dialog[open]");
}

/**
 * Gives whether every region is now up to date.
 * @param {Document} fresh
 */
function update(fresh) {
  let isCurrent = true;
  for (const region of regions) {
    const next = fresh.getElementById(region.id);
    if (!next || next.innerHTML == region.innerHTML) continue;
    if (isInUse(region)) isCurrent = false;
    else region.replaceChildren(...next.childNodes);
  }
  return isCurrent;
}

/** @param {string} words */
function say(words) {
  // A screen reader would repeat the same words.
  if (notice.textContent != words) notice.textContent = words;
}

async function follow() {
  for (let pause = INTERVAL; ; ) {
    await new Promise((done) => setTimeout(done, pause));
    if (document.hidden || !isWanted) continue;
    const began = performance.now();
    const answer = await reread();
    if (!isWanted) continue;
    const cause = failure(answer);
    // A page that takes long to make is asked for less often.
    pause = Math.min(cause ? pause * 2 : Math.max(INTERVAL, 10 * (performance.now() - began)), LONGEST_INTERVAL);
    if (toggle) toggle.checked = !cause;
    if (cause) say(`This page has stopped updating: ${cause}`);
    else say(update(answer.response) ? "" : "Updates are waiting until you click elsewhere.");
  }
}

toggle?.addEventListener("change", () => {
  isWanted = toggle.checked;
  say("");
});
if (regions.length) follow();
