// Copies bytes between two sockets by the gateway's own means, and reads none of them: the least that Node can cost.
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { adopt, readFrom, withIntake, writerTo } from "../gateway/sql/wire/sockets.ts";

const [host, port] = process.argv.slice(2);

function copy(from: Socket, to: Socket): void {
  from.on("error", () => {}).on("close", () => to.destroy());
  readFrom(from, writerTo(to));
}

const listener = createServer({ pauseOnConnect: true }, (accepted) => {
  const server = withIntake((onread) => connect({ host, port: Number(port), noDelay: true, onread }));
  server.on("connect", () => {
    const client = adopt(accepted).setNoDelay(true);
    copy(client, server);
    copy(server, client);
  });
}).listen(0, host, () => process.stdout.write(`${(listener.address() as AddressInfo).port}`));
