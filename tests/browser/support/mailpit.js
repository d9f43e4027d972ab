// A real SMTP server on loopback, which wants a password, and its mailboxes. In the `tls` suite it wants STARTTLS too.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { eventually, freePorts } from "./product.js";
import { certificate, untilPrinted } from "./proxy.js";

/** The one domain whose mail it takes. */
const RECIPIENTS = "@example\\.com$";

export async function startMailpit() {
  const [smtp, http] = await freePorts(2);
  const folder = mkdtempSync(join(tmpdir(), "mailpit-"));
  writeFileSync(join(folder, "passwords"), "notahuman:p@ss/word\n");
  const flags = [
    ...["--smtp", `127.0.0.1:${smtp}`, "--listen", `127.0.0.1:${http}`, "--database", join(folder, "mail.db")],
    ...["--smtp-auth-file", join(folder, "passwords"), "--smtp-allowed-recipients", RECIPIENTS],
    ...["--disable-version-check", "--smtp-disable-rdns"],
    ...(certificate ? ["--smtp-tls-cert", certificate.cert, "--smtp-tls-key", certificate.key, "--smtp-require-starttls"] : ["--smtp-auth-allow-insecure"]),
  ];
  const read = async (path) => (await fetch(`http://127.0.0.1:${http}/api/v1${path}`)).json();
  const start = async () => {
    const server = spawn("mailpit", flags);
    const exited = once(server, "exit");
    await untilPrinted(server, "accessible via");
    await eventually("mailpit answers", () => read("/messages").catch(() => undefined));
    return () => (server.kill(), exited);
  };
  let stop = await start();
  const messagesTo = async (address) => (await read("/messages?limit=1000")).messages.filter(({ To }) => To[0].Address == address);

  return {
    settings: {
      SMTP_URL: `smtp://notahuman:p%40ss%2Fword@127.0.0.1:${smtp}${certificate ? "?tls=required" : ""}`,
      MAIL_FROM: "Example <verify@example.com>",
    },
    messagesTo,

    /** Waits for the oldest unread message to `address` whose subject matches, and reads it. */
    async next(address, subject) {
      const unread = async () => (await messagesTo(address)).findLast(({ Read, Subject }) => !Read && subject.test(Subject));
      const message = await read(`/message/${(await eventually(`${address} has a mail about ${subject}`, unread)).ID}`);
      const link = message.Text.match(/^https?:\S+/m)?.[0];
      return { ...message, link, token: link && new URL(link).searchParams.get("token_hash") };
    },

    async whileDown(steps) {
      await stop();
      try {
        await steps();
      } finally {
        stop = await start();
      }
    },

    async stop() {
      await stop();
      rmSync(folder, { recursive: true });
    },
  };
}
