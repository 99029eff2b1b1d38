import { Failure } from "../../base/errors.ts";
import { createS3Client } from "../../base/s3-client.ts";
import type { Settings } from "../../base/settings.ts";
import type { Diagnosis } from "../postgres/install/diagnose.ts";
import { Access } from "./access.ts";
import { retireRefusedConnections } from "./connections.ts";
import { diagnose } from "./diagnose.ts";
import { ObjectDriver } from "./driver.ts";
import { faultOf } from "./faults.ts";
import { LANDING_MS } from "./outcome.ts";
import { Rehearsals } from "./rehearse.ts";
import { SETTLING_MS } from "./settling.ts";
import { LARGEST_COPY } from "./transfer.ts";

export interface ObjectStore {
  access: Access;
  driver: ObjectDriver;
  rehearsals: Rehearsals;
  /** Creates the vault if it is missing, and refuses one of a newer format. */
  prepare(): Promise<void>;
  diagnose(): Promise<Diagnosis[]>;
  close(): Promise<void>;
}

export interface StoreLimits {
  /** Anything larger is copied in parts. */
  largestCopy?: number;
  /** How long a request that got no answer may still land. */
  landingMs?: number;
  /** How long to wait for the store to show a bucket's new setting. */
  settlingMs?: number;
}

/** The SDK waits longer after each 503. */
const ATTEMPTS = 5;

export function openObjectStore(
  { s3, retentionMs }: Pick<Settings, "s3" | "retentionMs">,
  { largestCopy = LARGEST_COPY, landingMs = LANDING_MS, settlingMs = SETTLING_MS }: StoreLimits = {},
): ObjectStore {
  if (!s3) throw new Failure("The ledger holds changes to objects. Set BELAY_S3_VAULT and the store's settings.");
  const client = createS3Client(s3, { maxAttempts: ATTEMPTS, responseChecksumValidation: "WHEN_REQUIRED" });
  retireRefusedConnections(client);
  const access = new Access(client, { bucket: s3.vault, owner: s3.vaultOwner }, retentionMs, largestCopy, settlingMs);
  return {
    access,
    driver: new ObjectDriver(access, landingMs),
    rehearsals: new Rehearsals(access),
    prepare: () =>
      access.vault.prepare().catch((error: unknown) => {
        if (error instanceof Failure) throw error;
        const advice = "Check BELAY_S3_ENDPOINT, BELAY_S3_VAULT and the store's keys.";
        throw new Failure(`Cannot use the vault ${s3.vault}: ${faultOf(error)}. ${advice}`);
      }),
    diagnose: () => diagnose(access),
    close: () => access.vault.tidy().then(() => client.destroy()),
  };
}
