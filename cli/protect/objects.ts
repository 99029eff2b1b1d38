import type { Settings } from "../../base/settings.ts";
import { openObjectStore } from "../../capture/s3/store.ts";
import { createGuard } from "../../gateway/object/guard/guard.ts";
import type { GuardParts } from "../../gateway/object/guard/gated-request.ts";
import { type ObjectGateway, startObjectGateway } from "../../gateway/object/server.ts";
import type { Cleanup } from "../cleanup.ts";

/** The proxy with its guard. This is a module of its own so that a gateway without a store never loads the AWS SDK. */
export async function startObjects(
  cleanup: Cleanup,
  parts: Omit<GuardParts, "store"> & { settings: Settings },
): Promise<ObjectGateway> {
  const store = cleanup.closing(openObjectStore(parts.settings));
  await store.prepare();
  return startObjectGateway({ ...parts, guard: createGuard({ ...parts, store }) });
}
