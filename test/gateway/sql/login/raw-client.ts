import { connect, type Socket } from "node:net";
import { Inbox } from "../../../../gateway/sql/login/inbox.ts";
import { ScramClient } from "../../../../gateway/sql/login/scram-client.ts";
import { cstring, int16, int32, message } from "../../../../gateway/sql/wire/encode.ts";
import { reportFields } from "../../../../gateway/sql/wire/report.ts";
import { AGENT } from "./relay.ts";

export const SSL_REQUEST = message("", int32(80877103));
export const GSS_REQUEST = message("", int32(80877104));

export function startup(parameters: Record<string, string> = {}, [major, minor] = [3, 0]) {
  const pairs = Object.entries({ user: AGENT.user, ...parameters }).flat();
  return message("", int16(major), int16(minor), ...pairs.map(cstring), cstring(""));
}

export const saslInitial = (mechanism: string, text: string) =>
  message("p", cstring(mechanism), int32(text.length), Buffer.from(text));

export const dial = (port: number) => connect({ port, host: "127.0.0.1", noDelay: true });

/** A client that can send what no driver would. */
export class RawClient extends Inbox {
  static to(port: number) {
    return new RawClient(dial(port));
  }

  send(...packets: Buffer[]) {
    this.socket.write(Buffer.concat(packets));
    return this;
  }

  next() {
    return this.frame((header) => header.readInt32BE(1) - 4);
  }

  async until(type: string) {
    for (;;) {
      const frame = await this.next();
      if (frame.toString("latin1", 0, 1) === type) return frame;
    }
  }

  /** The next error, as "SEVERITY code message". */
  async error() {
    const fields = reportFields(await this.until("E"));
    return ["S", "C", "M"].map((tag) => fields.get(tag)?.toString()).join(" ");
  }

  /** Runs SCRAM as far as the client's final message, which it returns unsent. */
  async prove(header = "n,,", binding?: Buffer) {
    await this.until("R");
    const scram = new ScramClient(header, binding);
    this.send(saslInitial(binding ? "SCRAM-SHA-256-PLUS" : "SCRAM-SHA-256", scram.first()));
    const challenge = (await this.next()).toString("latin1", 9);
    return message("p", Buffer.from(await scram.final(challenge, AGENT.password)));
  }
}

/** Everything that the server sends before it closes the connection. */
export function readToClose(socket: Socket) {
  const chunks: Buffer[] = [];
  socket.on("data", (chunk) => chunks.push(chunk)).on("error", () => {});
  return new Promise<string>((resolve) => socket.on("close", () => resolve(Buffer.concat(chunks).toString("latin1"))));
}
