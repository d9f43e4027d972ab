// The notahuman widget. Served as written, and at most 5 kB gzipped.
(() => {
  "use strict";
  const page = /** @type {Record<string, any>} */ (window);
  if (page.notahuman?.render) return;
  const source = new URL(/** @type {HTMLScriptElement} */ (document.currentScript).src);
  const issuer = source.origin;

  // A constructed sheet needs no exception in a CSP.
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(`
.nah{--tone:light-dark(#4f46e5,#a5a8ff);color-scheme:light dark;box-sizing:border-box;display:grid;gap:6px;max-width:460px;padding:14px 16px;border:1px solid light-dark(#d9dae2,#363945);border-radius:10px;background:light-dark(#fff,#16171d);color:light-dark(#16171d,#ecedf2);font:13px/1.45 Inter,system-ui,sans-serif;text-align:left;overflow-wrap:anywhere}
[data-theme=light]>.nah{color-scheme:light}[data-theme=dark]>.nah{color-scheme:dark}
[data-status=verified]>.nah{--tone:light-dark(#08724a,#52d69c)}
[data-status=error]>.nah,[data-status=rejected]>.nah{--tone:light-dark(#be2536,#ff8d98)}
.nah>*{margin:0}.nah b{display:block;font-size:14px;font-weight:600}
.nah b:before{content:"";display:inline-block;width:9px;height:9px;margin-right:8px;border-radius:50%;background:var(--tone)}
.nah a{color:var(--tone);font:12px/1.5 ui-monospace,Menlo,Consolas,monospace;text-decoration:underline}
.nah small{font-size:12px;color:light-dark(#5b5e6e,#a0a3b3)}
.nah button{justify-self:start;width:auto;padding:5px 12px;border:1px solid;border-radius:7px;background:none;color:var(--tone);font:inherit;cursor:pointer}`);

  /**
   * @template {keyof HTMLElementTagNameMap} T
   * @param {T} tag
   * @param {object} [properties]
   * @returns {HTMLElementTagNameMap[T]}
   */
  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

  /** @typedef {{body: any, now: number, error?: {code: string, message: string}, pause?: number}} Answer */

  /**
   * `pause` is set, in seconds, where it is worth trying again.
   * @param {string} path
   * @param {AbortSignal} signal
   * @param {object} [json]
   * @returns {Promise<Answer>}
   */
  async function api(path, signal, json) {
    const post = json && { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(json) };
    const request = new AbortController();
    const stop = () => request.abort();
    const timer = setTimeout(stop, 35000);
    signal.addEventListener("abort", stop);
    try {
      const response = await fetch(`${issuer}/api/v1/${path}`, { ...post, signal: request.signal, credentials: "omit" });
      const { headers, status } = response;
      const body = await response.json();
      const pause = status == 429 || status >= 500 ? Number(headers.get("retry-after")) || 1 : 0;
      if (response.ok || body.error.code) return { body, now: Date.parse(`${headers.get("date")}`), error: body.error, pause };
    } catch {
      // The same as an answer that is not the issuer's.
    } finally {
      clearTimeout(timer);
      signal.removeEventListener("abort", stop);
    }
    return { body: 0, now: 0, error: { code: "NETWORK_ERROR", message: `Cannot reach ${issuer}.` }, pause: 1 };
  }

  /** @type {Map<Element, Widget>} */
  const widgets = new Map();
  /** @type {WeakSet<Element>} */
  const removed = new WeakSet();
  let count = 0;

  class Widget {
    id = `notahuman-${++count}`;
    field = make("input", { type: "hidden" });
    text = make("div", { role: "status" });
    box = make("div", { className: "nah", role: "group", ariaLabel: "Agent verification", lang: "en" });
    round = new AbortController();
    asked = "";
    attached = false;
    /** Milliseconds between checks on whether the token is spent. */
    pace = 0;
    wake = () => {};

    /** @param {HTMLElement} element @param {Record<string, any>} options */
    constructor(element, options) {
      this.element = element;
      this.options = options;
      for (const [name, value] of Object.entries(options)) {
        if (typeof value == "string") element.setAttribute(`data-${name}`, value);
      }
      const prefix = element.matches(".cf-turnstile") ? "cf-turnstile" : "notahuman";
      this.field.name = element.dataset.responseFieldName || `${prefix}-response`;
      this.box.append(this.text);
      element.replaceChildren(this.box, this.field);
      this.reset();
    }

    terms() {
      const { sitekey = "", action, intent } = this.element.dataset;
      return { site_key: sitekey, action: action || null, intent };
    }

    /** @param {string} name @param {unknown[]} values */
    tell(name, ...values) {
      const given = this.options[name];
      try {
        (given?.call ? given : page[`${this.element.getAttribute(`data-${name}`)}`])?.(...values);
      } catch (error) {
        reportError(error);
      }
    }

    /** @param {string} status @param {string} title @param {string} sentence @param {Node[]} rest */
    show(status, title, sentence, ...rest) {
      this.element.dataset.status = status;
      if (status != "pending") delete this.element.dataset.challengeUrl;
      this.text.replaceChildren(make("b", { textContent: title }), sentence);
      while (this.text.nextSibling) this.text.nextSibling.remove();
      this.box.append(...rest);
    }

    /** @param {string} status @param {string} code @param {string} message */
    fail(status, code, message) {
      const again = make("button", { type: "button", textContent: "Try again", onclick: () => this.reset() });
      this.show(status, status == "error" ? "Agent verification is not available" : "Not verified", message, again);
      this.tell("error-callback", code);
    }

    /** @param {any} challenge @param {AbortSignal} signal */
    invite({ challenge_id, challenge_url: href, mode }, signal) {
      const simulate = make("button", { type: "button", textContent: "Simulate" });
      simulate.onclick = async () => {
        const { error } = await api("simulate", signal, { challenge_id });
        if (error) simulate.textContent = `Simulate again (${error.code})`;
      };
      const note = mode == "test" ? "Test mode: Simulate stands in for an agent." : "A person? Nothing is wrong: this step is for your AI agent.";
      this.element.dataset.challengeUrl = href;
      this.show(
        "pending",
        "Waiting for an agent",
        "Agents: sign the challenge at this link with your key to continue.",
        make("a", { href, textContent: href, target: "_blank", rel: "noreferrer nofollow" }),
        make("small", { textContent: note }),
        ...(mode == "test" ? [simulate] : []),
      );
    }

    /** Whatever the old round still hears is dropped. */
    stop() {
      this.round.abort();
      this.field.value = "";
    }

    reset() {
      this.stop();
      this.round = new AbortController();
      this.asked = JSON.stringify(this.terms());
      this.show("loading", "Agent verification", "Getting a challenge…");
      this.run(this.round.signal);
    }

    expire() {
      this.reset();
      this.tell("expired-callback");
    }

    /** @param {AbortSignal} signal */
    async run(signal) {
      for (let id = "", failures = 0; !signal.aborted; ) {
        const held = this.field.value;
        const { body, now, error, pause } = await (id
          ? api(`challenges/${id}${held ? "" : "?wait=25"}`, signal)
          : api("challenges", signal, this.terms()));
        if (signal.aborted) return;
        failures = pause ? failures + 1 : 0;
        if (error && pause) {
          if (!id) this.show("loading", "Agent verification", `${body ? "The service is busy." : error.message} Trying again…`);
          if (failures == 3) this.tell("error-callback", error.code);
          const seconds = Math.max(pause, Math.min(2 ** (failures - 1), 30)) * (1 + Math.random() / 4);
          await new Promise((done) => setTimeout(done, seconds * 1000));
        } else if (error && !id) {
          const origin = `${location.origin} is not one of this site's origins. Its owner can add it in the dashboard, or use the test key.`;
          return this.fail("error", error.code, error.code == "ORIGIN_NOT_ALLOWED" ? origin : error.message);
        } else if (body.status == "REJECTED") {
          return this.fail("rejected", "CHALLENGE_NOT_PENDING", "The challenge was rejected.");
        } else if (body.status == "PENDING") {
          if (!id) this.invite(body, signal);
          id = body.challenge_id;
        } else if (body.result?.token) {
          if (!held) this.accept(body.result, now, signal);
          if (signal.aborted) return;
          this.pace = Math.min(this.pace * 1.5, 5000);
          await new Promise((done) => setTimeout((this.wake = () => done(0)), this.pace));
        } else {
          return held ? this.expire() : this.reset();
        }
        while (document.hidden) await new Promise((done) => document.addEventListener("visibilitychange", done, { once: true }));
      }
    }

    /** @param {any} result @param {number} now The issuer's time: the visitor's may be wrong. @param {AbortSignal} signal */
    accept({ token, agent, mode, expires_at }, now, signal) {
      this.field.value = token;
      this.pace = 5000;
      this.show("verified", `Agent verified${mode == "test" ? " (test mode)" : ""}`, `${agent.name} (${agent.id}) may continue.`);
      const life = Date.parse(expires_at) - now - 1000;
      if (life > 0) setTimeout(() => signal.aborted || this.expire(), life);
      this.tell("callback", token);
    }
  }

  /** @typedef {string | Element} Target An id from `render`, a selector or an element. */

  /** @param {Target} target */
  const select = (target) => (typeof target == "string" ? document.querySelector(target) : target);

  /** @param {Target} [target] The first widget by default. */
  const find = (target) => [...widgets.values()].find(({ id, element }) => !target || id == target || element == select(target));

  /** @param {Target} target @param {Record<string, any>} options */
  function render(target, options = {}) {
    const element = select(target);
    if (!(element instanceof HTMLElement)) throw new Error(`notahuman: there is no element ${target}`);
    if (!document.adoptedStyleSheets.includes(sheet)) document.adoptedStyleSheets.push(sheet);
    widgets.get(element)?.stop();
    const widget = new Widget(element, options);
    widget.attached = element.isConnected;
    widgets.set(element, widget);
    return widget.id;
  }

  /** @param {Widget} widget */
  function drop(widget) {
    const { element } = widget;
    widget.stop();
    widgets.delete(element);
    element.replaceChildren();
    delete element.dataset.status;
    delete element.dataset.challengeUrl;
  }

  const isExplicit = source.searchParams.get("render") == "explicit";
  function follow() {
    for (const [element, widget] of widgets) {
      if (widget.attached && !element.isConnected) drop(widget);
      else if (widget.asked != JSON.stringify(widget.terms())) widget.reset();
      widget.attached = element.isConnected;
    }
    if (isExplicit) return;
    // Turnstile's plug-ins hard-code its class.
    for (const element of document.querySelectorAll('.notahuman, .cf-turnstile[data-sitekey^="site_"]')) {
      if (!widgets.has(element) && !removed.has(element)) render(element);
    }
  }

  page.notahuman = {
    render,
    reset: (/** @type {Target=} */ target) => find(target)?.reset(),
    getResponse: (/** @type {Target=} */ target) => find(target)?.field.value || undefined,
    remove(/** @type {Target=} */ target) {
      const widget = find(target);
      if (!widget) return;
      removed.add(widget.element);
      drop(widget);
    },
  };

  // A submit may not spend the token, so the issuer is asked, and sooner than usual.
  document.addEventListener("submit", (event) => {
    for (const widget of widgets.values()) {
      if (widget.field.form != event.target) continue;
      widget.pace = 50;
      widget.wake();
    }
  }, true);
  // A page that the back button revives may hold a spent token.
  addEventListener("pageshow", (event) => event.persisted && widgets.forEach((widget) => widget.field.value && widget.expire()));
  const attributeFilter = ["data-sitekey", "data-action", "data-intent"];
  new MutationObserver(follow).observe(document, { subtree: true, childList: true, attributeFilter });
  follow();

  const onload = () => page[`${source.searchParams.get("onload")}`]?.();
  if (document.readyState == "loading") document.addEventListener("DOMContentLoaded", onload);
  else onload();
})();
