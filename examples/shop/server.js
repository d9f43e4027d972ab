// A shop that sells to agents, and knows which agent bought.
import express from "express";
import { Site } from "notahuman";
import { requireAgent } from "notahuman/express";

const { NOTAHUMAN_ISSUER: issuer, NOTAHUMAN_SITE_KEY: siteKey, NOTAHUMAN_SECRET: secret, PORT = "3000" } = process.env;
if (!issuer || !siteKey) throw new Error("set NOTAHUMAN_ISSUER, NOTAHUMAN_SITE_KEY and NOTAHUMAN_SECRET");
const origin = `http://localhost:${PORT}`;
const site = new Site({ issuer, siteKey, secret, origin });

/** @param {string} text */
const escaped = (text) => text.replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);

/** @param {string} body */
const page = (body) => `<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width">
<title>Tea shop</title>
<body style="font: 1rem/1.5 system-ui; max-width: 32rem; margin: 3rem auto; padding: 0 1rem">${body}</body>
</html>`;

const app = express();

app.get("/", (_request, response) => {
  response.send(
    page(`<h1>Sencha, 100 g</h1>
      <script src="${escaped(new URL("/widget.js", issuer).href)}" async></script>
      <form method="post" action="/checkout">
        <div class="notahuman" data-sitekey="${escaped(siteKey)}" data-action="checkout" data-intent="Buy 100 g of sencha"></div>
        <p><button>Buy</button></p>
      </form>`),
  );
});

app.post("/checkout", express.urlencoded(), requireAgent(site, { action: "checkout" }), (_request, response) => {
  response.send(page(`<h1>Thank you</h1><p id="receipt">Sold to ${escaped(response.locals.notahuman.agent.id)}.</p>`));
});

app.listen(Number(PORT), "127.0.0.1", (error) => {
  if (error) throw error;
  console.log(`The shop is at ${origin}`);
});
