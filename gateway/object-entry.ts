import type { Settings } from "../base/settings.ts";
import { openObjectStore } from "../capture/s3/store.ts";
import { createGuard } from "./object/guard/guard.ts";
import type { GuardParts } from "./object/guard/gated-request.ts";
import { type ObjectGateway, startObjectGateway } from "./object/server.ts";
import type { Shutdown } from "./shutdown.ts";

/** The proxy with its guard. This is a module of its own so that a gateway without a store never loads the AWS SDK. */
export async function startObjects(
  shutdown: Shutdown,
  parts: Omit<GuardParts, "store"> & { settings: Settings },
): Promise<ObjectGateway> {
  const store = shutdown.closing(openObjectStore(parts.settings));
  await store.prepare();
  // Otherwise the first drill would wait for these probes. One that fails is tried again then.
  if (parts.settings.gate.mode === "guarantee")
    await Promise.allSettled([store.access.honoured(), store.access.digestsCopies(), store.access.describes()]);
  return startObjectGateway({ ...parts, guard: createGuard({ ...parts, store }) });
}
