import {
  AbortMultipartUploadCommand,
  CompleteMultipartUploadCommand,
  CopyObjectCommand,
  CreateMultipartUploadCommand,
  DeleteObjectCommand,
  PutObjectCommand,
  type S3Client,
  UploadPartCommand,
} from "@aws-sdk/client-s3";
import { isLasting, onStatus, statusOf } from "./faults.ts";
import { addressOf } from "./objects.ts";
import type { Condition, Honoured } from "./transfer.ts";
import type { Vault } from "./vault.ts";

export const NO_SUCH_ETAG = `"${"0".repeat(32)}"`;
export const FAILING_STATUSES = [400, 404, 412];

function isRefused(write: Promise<unknown>): Promise<boolean> {
  return write.then(
    () => false,
    (error: unknown) => {
      if (statusOf(error) !== 412 && !isLasting(error)) throw error;
      return statusOf(error) === 412;
    },
  );
}

export type FailingDelete = { IfMatch: string } | { VersionId: string };

/** A form of DELETE that the store checks the keys' rights for and then refuses, so that it sends no event. */
export function probeFailingDelete(client: S3Client, vault: Vault): Promise<FailingDelete | undefined> {
  return vault.withScratch(async (scratch) => {
    for (const form of [{ IfMatch: NO_SUCH_ETAG }, { VersionId: "no-such-version" }]) {
      const fails = await client
        .send(new DeleteObjectCommand({ ...addressOf(scratch), ...form }))
        .then(() => false, onStatus(FAILING_STATUSES, true))
        .catch(onStatus([403, 501], false));
      if (fails) return form;
    }
    return undefined;
  });
}

/** Sends each kind of write with conditions that do not hold, since some stores accept the header and ignore it. */
export function probeConditions(client: S3Client, vault: Vault): Promise<Honoured> {
  return vault.withScratch(async (scratch) => {
    const [at, Body] = [addressOf(scratch), "probe"];
    const original = `${scratch.key}-original`;
    for (const Key of [original, scratch.key]) await client.send(new PutObjectCommand({ ...at, Key, Body }));

    async function complete(condition: Condition): Promise<void> {
      const upload = { ...at, UploadId: (await client.send(new CreateMultipartUploadCommand(at))).UploadId };
      try {
        const { ETag } = await client.send(new UploadPartCommand({ ...upload, PartNumber: 1, Body }));
        const MultipartUpload = { Parts: [{ PartNumber: 1, ETag }] };
        await client.send(new CompleteMultipartUploadCommand({ ...upload, ...condition, MultipartUpload }));
      } finally {
        await client.send(new AbortMultipartUploadCommand(upload)).catch(() => {});
      }
    }
    const honours = async (write: (condition: Condition) => Promise<unknown>) =>
      (await isRefused(write({ IfNoneMatch: "*" }))) && isRefused(write({ IfMatch: NO_SUCH_ETAG }));
    const CopySource = `${scratch.bucket}/${original}`;
    return {
      put: await honours((condition) => client.send(new PutObjectCommand({ ...at, ...condition, Body }))),
      copy: await honours((condition) => client.send(new CopyObjectCommand({ ...at, ...condition, CopySource }))),
      complete: await honours(complete),
      delete: await isRefused(client.send(new DeleteObjectCommand({ ...at, IfMatch: NO_SUCH_ETAG }))),
    };
  });
}
