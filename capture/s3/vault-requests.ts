import type { S3Client } from "@aws-sdk/client-s3";
import { statusOf } from "./faults.ts";
import type { Encryption } from "./state.ts";

const WRITES = new Set(["PutObjectCommand", "CopyObjectCommand", "CreateMultipartUploadCommand"]);

interface VaultFacts {
  bucket: string;
  /** The account that it has to belong to, where that is known. */
  owner(): Promise<string | undefined>;
  defaultEncryption(): Promise<Encryption>;
}

/** Adds what every request to the vault needs, so that no caller can leave it out. */
export function completeVaultRequests(client: S3Client, vault: VaultFacts): void {
  // Sent only once a write without it was denied, since some stores reject the header.
  let demanded: Encryption | undefined;

  client.middlewareStack.add(
    (next, { commandName = "" }) =>
      async (args) => {
        const given = args.input as Encryption & { Bucket?: string; CopySource?: string };
        const [isTarget, isSource] = [given.Bucket === vault.bucket, given.CopySource?.startsWith(`${vault.bucket}/`)];
        if (!isTarget && !isSource) return next(args);
        const owner = await vault.owner();
        const input = {
          ...args.input,
          ...(isTarget && { ExpectedBucketOwner: owner }),
          ...(isSource && { ExpectedSourceBucketOwner: owner }),
        };
        const send = (more?: Encryption) => next({ ...args, input: { ...input, ...more } });
        if (!isTarget || !WRITES.has(commandName) || given.ServerSideEncryption) return send();
        if (demanded) return send(demanded);
        return send().catch(async (error: unknown) => {
          if (statusOf(error) !== 403) throw error;
          try {
            const encryption = await vault.defaultEncryption();
            const result = await send(encryption);
            demanded = encryption;
            return result;
          } catch {
            throw error;
          }
        });
      },
    { step: "initialize" },
  );
}
