import { parseBackendUrl } from "../../../../base/backend.ts";
import { connectBackend } from "../../../../gateway/sql/login/connect-backend.ts";
import { Inbox } from "../../../../gateway/sql/login/inbox.ts";
import { cstring, int16, int32, message } from "../../../../gateway/sql/wire/encode.ts";
import { reportFields } from "../../../../gateway/sql/wire/report.ts";

const text = (sql) => Buffer.concat([Buffer.from(sql), Buffer.of(0)]);
const values = (given) => [int16(given.length), ...given.flatMap((value) => [int32(value.length), Buffer.from(value)])];

export const query = (sql) => message("Q", text(sql));
export const parse = (sql, name = "") => message("P", cstring(name), text(sql), int16(0));
export const bind = (statement = "", portal = "", given: string[] = []) =>
  message("B", cstring(portal), cstring(statement), int16(0), ...values(given), int16(0));
export const execute = (portal = "", rows = 0) => message("E", cstring(portal), int32(rows));
export const describe = (kind, name = "") => message("D", Buffer.from(kind), cstring(name));
export const close = (kind, name = "") => message("C", Buffer.from(kind), cstring(name));
export const functionCall = (oid, ...given) => message("F", int32(oid), int16(0), ...values(given), int16(0));
export const copyData = (rows) => message("d", Buffer.from(rows));
export const copyFail = (reason) => message("f", cstring(reason));
export const [COPY_DONE, SYNC, FLUSH] = [message("c"), message("S"), message("H")];

/** One statement by the extended protocol, without a Sync. */
export const extended = (sql, ...given) => Buffer.concat([parse(sql), bind("", "", given), execute()]);

/** A reply as one line, without what differs between two databases: OIDs and process ids. */
function lineOf(frame: Buffer) {
  const type = frame.toString("latin1", 0, 1);
  if (type === "E" || type === "N") {
    const fields = reportFields(frame);
    const shown = ["C", "M", "D", "H", "P", "W"].flatMap((tag) => fields.get(tag)?.toString("latin1") ?? []);
    return [type, ...shown].join(" ");
  }
  if (type === "T") return `T ${frame.readInt16BE(5)} ${frame.toString("latin1", 7, frame.indexOf(0, 7))}`;
  return `${type} ${frame
    .toString("latin1", type === "A" ? 9 : 5)
    .replaceAll(/[^ -\u00ff]+/g, " ")
    .trim()}`.trim();
}

/** A logged-in client that sends exactly the messages that it is given. */
export class WireClient extends Inbox {
  static async to(url: string, parameters: Record<string, string> = {}) {
    const startup = new Map(Object.entries(parameters).map(([name, value]) => [name, Buffer.from(value)]));
    return new WireClient((await connectBackend(parseBackendUrl(url, "the URL"), startup)).socket);
  }

  send(...frames: Buffer[]) {
    this.socket.write(Buffer.concat(frames));
    return this;
  }

  /** The replies up to and including the first that starts so. */
  async until(start: string) {
    const lines: string[] = [];
    while (!lines.at(-1)?.startsWith(start)) lines.push(lineOf(await this.frame((head) => head.readInt32BE(1) - 4)));
    return lines;
  }

  /** Every reply to these messages. What they leave open is then rolled back. */
  async transcript(frames: Buffer[]) {
    this.send(...frames, SYNC, query("rollback"), query("select 'end of script'"));
    return [...(await this.until("D end of script")), ...(await this.until("Z"))];
  }

  [Symbol.dispose]() {
    this.socket.destroy();
  }
}
