import { once } from "node:events";
import type { Backend } from "../../../base/backend.ts";
import { withBackendSocket } from "./backend-socket.ts";
import { cancelRequest } from "./startup-packet.ts";

/** Resolves once Postgres has acted on the request, which it shows by closing the connection. */
export async function cancelOnBackend(backend: Backend, cancelKey: Buffer): Promise<void> {
  try {
    await withBackendSocket(backend, async (inbox) => {
      const socket = inbox.release().resume();
      socket.write(cancelRequest(cancelKey));
      await once(socket, "close");
    });
  } catch {
    // The protocol has no reply to a cancel, so there is nobody to tell.
  }
}
