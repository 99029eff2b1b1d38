import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { Inbox } from "../../gateway/sql/login/inbox.ts";
import {
  cancelRequest,
  decodeOpeningPacket,
  packetBodyLength,
  startupMessage,
} from "../../gateway/sql/login/startup-packet.ts";
import { HEADER_BYTES } from "../../gateway/sql/wire/encode.ts";
import { typeOf } from "../../gateway/sql/wire/frames.ts";
import { adopt, readFrom, withIntake, writerTo } from "../../gateway/sql/wire/sockets.ts";

const FORWARDED = new Set(["user", "database", "options", "application_name", "replication"]);

/** Its own inverse, so the proxy need remember no key. */
const disguised = (key: Buffer) => Buffer.from(key.map((byte) => byte ^ 0x5a));

async function openingPacket(inbox: Inbox) {
  const packet = decodeOpeningPacket(await inbox.take(packetBodyLength(await inbox.take(4))));
  if (packet.kind === "startup" || packet.kind === "cancel") return packet;
  inbox.socket.write("N");
  return openingPacket(inbox);
}

/** As `pipe`, without a stream's bookkeeping. Nearly every query of every test passes here, twice. */
function pass(from: Socket, to: Socket) {
  const write = writerTo(to);
  to.on("drain", () => from.resume());
  readFrom(from, (bytes) => {
    write(bytes);
    if (to.writableNeedDrain) from.pause();
  });
  if (from.readableEnded) to.end();
  else from.on("end", () => to.end());
}

async function relay(client: Socket, server: Socket) {
  const fromClient = new Inbox(client);
  const packet = await openingPacket(fromClient);
  server.write(
    packet.kind === "cancel"
      ? cancelRequest(disguised(packet.key))
      : startupMessage(new Map([...packet.parameters].filter(([name]) => FORWARDED.has(name)))),
  );
  pass(fromClient.release(), server);

  const fromServer = new Inbox(server);
  for (let type = ""; type !== "K";) {
    const frame = await fromServer.frame((header) => header.readInt32BE(1) - 4);
    type = typeOf(frame);
    if (type === "K") disguised(frame.subarray(HEADER_BYTES)).copy(frame, HEADER_BYTES);
    client.write(frame);
  }
  pass(fromServer.release(), client);
}

/** Stands where a host's proxy does. Like Neon's, it drops most start-up parameters and hands out its own cancel keys. */
export async function startProxy(port: number) {
  const proxy = createServer({ noDelay: true, pauseOnConnect: true }, (accepted) => {
    const client = Object.assign(adopt(accepted), { allowHalfOpen: true });
    const server = withIntake((onread) => connect({ host: "127.0.0.1", port, noDelay: true, onread }));
    client.on("error", () => server.destroy());
    server.on("error", () => client.end());
    relay(client, server).catch(() => [client.end(), server.destroy()]);
  });
  await once(proxy.listen(0, "127.0.0.1").unref(), "listening");
  return (proxy.address() as AddressInfo).port;
}
