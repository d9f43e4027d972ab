// What the pages cannot do as plain HTML: copying, confirming and live updates.

const LIVE_INTERVAL = 2000;

/** @param {HTMLElement} button It follows the text to copy. */
async function copy(button) {
  const text = /** @type {Element} */ (button.previousElementSibling);
  try {
    await navigator.clipboard.writeText(text.textContent);
    button.textContent = "Copied";
  } catch {
    // There is no clipboard over plain HTTP, or without permission.
    getSelection()?.selectAllChildren(text);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

document.addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLElement)) return;
  if (target.matches("[data-copy]")) copy(target);
  if (target.matches("[data-confirm]")) /** @type {HTMLDialogElement} */ (target.nextElementSibling).showModal();
});

// A double click would add two sites, and hide the first one's secret.
let submitted = -Infinity;
document.addEventListener("submit", (event) => {
  const button = /** @type {HTMLButtonElement | null} */ (event.submitter);
  if ((button?.formMethod || /** @type {HTMLFormElement} */ (event.target).method) != "post") return;
  if (event.timeStamp - submitted < 3000) event.preventDefault();
  else submitted = event.timeStamp;
});

/**
 * This page as it is now. Unlike `fetch`, XHR parses it, which needs no exception from Trusted Types.
 * @returns {Promise<Document | null>}
 */
const reread = () =>
  new Promise((resolve) => {
    const request = Object.assign(new XMLHttpRequest(), { responseType: "document", timeout: 10_000 });
    request.onloadend = () => resolve(request.status == 200 ? request.response : null);
    request.open("GET", location.href);
    request.setRequestHeader("x-live-update", "1");
    request.send();
  });

/**
 * Rows must not move under someone who is about to press "Block", or is selecting text.
 * @param {Element} region
 */
const isInUse = (region) =>
  region.querySelector(":focus-visible, dialog[open], .tools:hover") || getSelection()?.type == "Range";

async function followLiveRegions() {
  const toggle = /** @type {HTMLInputElement | null} */ (document.getElementById("live"));
  const regions = document.querySelectorAll("[data-live]");
  for (let pause = LIVE_INTERVAL; regions.length; ) {
    await new Promise((done) => setTimeout(done, pause));
    if (document.hidden || toggle?.checked === false) continue;
    const fresh = await reread();
    pause = fresh ? LIVE_INTERVAL : Math.min(pause * 2, 60_000);
    for (const region of regions) {
      const next = fresh?.getElementById(region.id);
      if (next && next.innerHTML != region.innerHTML && !isInUse(region)) region.replaceChildren(...next.childNodes);
    }
  }
}

followLiveRegions();
