import { isFields } from "../../base/fields.ts";
import { INTENT_VERSION, type ToolIntent } from "../../capture/tool/outcome.ts";
import { valuesOf } from "../../capture/tool/driver.ts";
import { parseTarget } from "../../capture/tool/records.ts";
import type { Server } from "../../capture/tool/schema.ts";
import { select } from "../../capture/tool/select.ts";
import { digestOf } from "../../ledger/chain/chain.ts";
import type { ApprovalBinding } from "../path/hold.ts";
import type { Reading } from "./classify.ts";
import { spelling } from "./repeats.ts";
import type { CallRequest } from "./request.ts";
import type { Staged } from "./stage.ts";

const PREVIEWED = 20;

function withoutSecrets({ given, declared }: Reading): unknown {
  if (!isFields(given) || !declared?.secrets.some((name) => name in given)) return given;
  return Object.fromEntries(Object.entries(given).filter(([name]) => !declared.secrets.includes(name)));
}

/** The call as a person reads it. */
export function textOf({ tool, arguments: sent }: CallRequest, reading: Reading): string {
  const shown = withoutSecrets(reading);
  return `${tool} ${shown === reading.given ? sent : JSON.stringify(shown)}`;
}

/** What an approval binds: the call exactly as it was written. */
export const requestOf = ({ origin, tool, arguments: given }: CallRequest): string =>
  digestOf(JSON.stringify([origin.command, origin.url, tool, given]));

export function intentOf(call: CallRequest, reading: Reading, server: Server, isReachable: boolean): ToolIntent {
  const { origin, tool } = call;
  const { declared } = reading;
  const { verify, compensate } = (isReachable && declared) || {};
  const kept = withoutSecrets(reading);
  const place = origin.url ?? [origin.command, origin.cwd, origin.variables];
  return {
    version: INTENT_VERSION,
    server: server.name,
    pin: server.pin,
    tool,
    effect: declared?.effect ?? "external",
    digest: digestOf(JSON.stringify([place, tool, spelling(call.arguments)])),
    idempotencyKey: declared?.idempotencyKey && select(kept, declared.idempotencyKey)[0],
    verify,
    compensate,
    arguments: (verify ?? compensate) ? kept : undefined,
  };
}

export function bindingOf(
  call: CallRequest,
  text: string,
  { server, effect }: ToolIntent,
  { stateDigest, captured }: Staged,
): ApprovalBinding {
  const rows = Object.entries((effect === "delete" && captured?.before) || {})
    .slice(0, PREVIEWED)
    .map(([target, value]) => {
      const { record, key } = parseTarget(target);
      return { table: `${server} ${record}`, key: valuesOf(key), from: valuesOf(value), to: null };
    });
  return {
    request: requestOf(call),
    state: stateDigest,
    preview: { database: `mcp://${server}`, statements: [{ text, parameters: [] }], rows },
  };
}
