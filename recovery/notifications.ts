// Tells people through BELAY_NOTIFY_URL. Any process makes the first attempt, and a gateway makes the later ones.
import { createHmac, randomUUID } from "node:crypto";
import { consoleLink, localConsoleUrl } from "../base/console-link.ts";
import { messageOf } from "../base/errors.ts";
import type { Logger } from "../base/log.ts";
import type { Settings } from "../base/settings.ts";
import type { Notification } from "../ledger/approvals/notifications.ts";
import type { Ledger } from "../ledger/ledger.ts";

export interface NotifyParts {
  settings: Pick<Settings, "notifyUrl" | "notifySecret" | "consoleUrl" | "httpPort" | "tls">;
  ledger: Ledger;
  log: Logger;
}

interface NotifiedEvent {
  event: string;
  text: string;
  run?: string;
  [field: string]: unknown;
}

const LONGEST_NAME = 60;
const TIME_LIMIT_MS = 10_000;
const LONGEST_PAUSE_MS = 10 * 60_000;
const GIVE_UP_MS = 86_400e3;
const MOST_AT_ONCE = 20;

const inMs = (milliseconds: number): string => new Date(Date.now() + milliseconds).toISOString();

/** Slack reads these three as markup, so a table's name could otherwise mention a channel or pose as a link. */
const asSlackText = (text: string): string =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

/** An agent can name its sub-agents, so `text` gets only the words of a name, of which no chat makes a link. */
async function withRunName(ledger: Ledger, event: NotifiedEvent): Promise<NotifiedEvent> {
  const { run, text } = event;
  const name = run && (await ledger.run(run).catch(() => undefined))?.name;
  if (!run || !name) return event;
  const words = name
    .replaceAll(/[^\p{L}\p{N}-]+/gu, " ")
    .trim()
    .slice(0, LONGEST_NAME);
  return { ...event, runName: name, text: words ? text.replace(run, `"${words}" (${run})`) : text };
}

/** As Standard Webhooks has it, so that its libraries can check it. */
function signatureHeaders({ id, body }: Notification, secret: string | undefined): Record<string, string> {
  const timestamp = String(Math.floor(Date.now() / 1000));
  const headers = { "webhook-id": id, "webhook-timestamp": timestamp };
  if (!secret) return headers;
  const key = secret.startsWith("whsec_") ? Buffer.from(secret.slice("whsec_".length), "base64") : secret;
  const signature = createHmac("sha256", key).update(`${id}.${timestamp}.${body}`).digest("base64");
  return { ...headers, "webhook-signature": `v1,${signature}` };
}

/** Says whether the webhook took it. */
async function attempt({ settings, ledger, log }: NotifyParts, url: string, notification: Notification) {
  const { id, body, attempts } = notification;
  const fault = await fetch(url, {
    method: "POST",
    headers: { "content-type": "application/json", ...signatureHeaders(notification, settings.notifySecret) },
    body,
    redirect: "error",
    signal: AbortSignal.timeout(TIME_LIMIT_MS),
  }).then(
    async (response) => {
      await response.body?.cancel();
      return response.ok ? undefined : `answered ${response.status}`;
    },
    // The URL holds a token, and some errors repeat it.
    (error: unknown) => `could not be reached: ${messageOf(error).replaceAll(url, "the URL")}`,
  );
  if (fault) log.warn(`BELAY_NOTIFY_URL ${fault}.`);
  const dueAt = inMs(Math.min(1000 * 2 ** (attempts - 1), LONGEST_PAUSE_MS));
  // If the ledger has closed meanwhile, it is sent again, under the same id.
  await (fault ? ledger.notifications.postpone(id, dueAt) : ledger.notifications.remove(id)).catch(() => {});
  return !fault;
}

/** `text` is the field that chats show, and `place` the console's page. Says whether the first attempt succeeded. */
export async function notify(
  parts: NotifyParts,
  given: NotifiedEvent,
  place: Record<string, string>,
): Promise<boolean> {
  const { settings, ledger, log } = parts;
  if (!settings.notifyUrl) return false;
  const event = await withRunName(ledger, given);
  const link = consoleLink(settings.consoleUrl ?? localConsoleUrl(!!settings.tls, settings.httpPort), place);
  const body = JSON.stringify({ ...event, text: `${asSlackText(event.text)}\n${link}`, link });
  const notification = { id: randomUUID(), at: inMs(0), body, attempts: 1, dueAt: inMs(2 * TIME_LIMIT_MS) };
  await ledger.notifications
    .add(notification)
    .catch((error: unknown) => log.warn(`A notification will be tried only once: ${messageOf(error)}`));
  return attempt(parts, settings.notifyUrl, notification);
}

export async function retryNotifications(parts: NotifyParts): Promise<void> {
  const { settings, ledger, log } = parts;
  async function retry(notification: Notification): Promise<void> {
    const { id, at, attempts } = notification;
    if (at < inMs(-GIVE_UP_MS)) {
      log.warn(`Gave up on notification ${id}, which BELAY_NOTIFY_URL did not take within a day.`);
      await ledger.notifications.remove(id);
    } else if (settings.notifyUrl && (await ledger.notifications.claim(notification, inMs(2 * TIME_LIMIT_MS))))
      void attempt(parts, settings.notifyUrl, { ...notification, attempts: attempts + 1 });
  }
  for (const notification of await ledger.notifications.due(MOST_AT_ONCE)) await retry(notification);
}
