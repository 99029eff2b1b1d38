import { parseBackendUrl } from "../base/backend.ts";
import { Failure } from "../base/errors.ts";
import { connectBackend } from "../gateway/sql/login/connect-backend.ts";
import { query, readyForQuery } from "../gateway/sql/wire/messages.ts";

/** Sends a query, and yields the number of bytes received so far, without decoding any. Fails below `fewestBytes`. */
export async function* replyTo(url: string, sql: string, fewestBytes: number): AsyncGenerator<number> {
  const { socket } = await connectBackend(parseBackendUrl(url, "The route's URL"), new Map());
  const last = readyForQuery("I");
  let [received, tail] = [0, Buffer.alloc(0)];
  socket.write(query(Buffer.from(sql)));
  yield 0;
  for await (const chunk of socket as AsyncIterable<Buffer>) {
    yield (received += chunk.length);
    tail = Buffer.concat([tail, chunk.subarray(-last.length)]).subarray(-last.length);
    if (tail.equals(last)) break;
  }
  if (received < fewestBytes) throw new Failure(`The result ended after ${received} bytes.`);
}
