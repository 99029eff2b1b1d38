import { hash } from "node:crypto";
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
import { describedObject } from "./description.ts";
import { isLasting, onStatus, statusOf } from "./faults.ts";
import { addressOf, type Objects } from "./objects.ts";
import { entryOf } from "./roll-call.ts";
import { identityOf, type ObjectRef } from "./state.ts";
import type { Condition, Honoured } from "./transfer.ts";
import type { Vault } from "./vault.ts";

export const NO_SUCH_ETAG = `"${"0".repeat(32)}"`;
export const FAILING_STATUSES = [400, 404, 412];
const Body = "probe";
const FULLY_LABELLED = {
  ContentType: "text/x-probe",
  ContentEncoding: "identity",
  ContentLanguage: "en",
  ContentDisposition: "inline",
  CacheControl: "no-store",
  WebsiteRedirectLocation: "/probe",
  Metadata: { probe: "1" },
  Tagging: "probe=1",
  StorageClass: "REDUCED_REDUNDANCY",
} as const;

const unlessRefused = (probe: Promise<boolean>): Promise<boolean> =>
  probe.catch((error: unknown) => {
    if (!isLasting(error)) throw error;
    return false;
  });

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

async function uploadInParts(client: S3Client, ref: ObjectRef, condition?: Condition): Promise<void> {
  const at = addressOf(ref);
  const upload = { ...at, UploadId: (await client.send(new CreateMultipartUploadCommand(at))).UploadId };
  try {
    const { ETag } = await client.send(new UploadPartCommand({ ...upload, PartNumber: 1, Body }));
    const MultipartUpload = { Parts: [{ PartNumber: 1, ETag }] };
    await client.send(new CompleteMultipartUploadCommand({ ...upload, ...condition, MultipartUpload }));
  } catch (error) {
    await client.send(new AbortMultipartUploadCommand(upload)).catch(() => {});
    throw error;
  }
}

/** The ETag of an upload in parts is no MD5 of its bytes. So a copy that has one did not just inherit it. */
export function probeCopyDigest(client: S3Client, vault: Vault): Promise<boolean> {
  return unlessRefused(
    vault.withScratch(async (scratch) => {
      await uploadInParts(client, scratch);
      const copy = {
        Bucket: scratch.bucket,
        Key: `${scratch.key}-copy`,
        CopySource: `${scratch.bucket}/${scratch.key}`,
      };
      return (await client.send(new CopyObjectCommand(copy))).CopyObjectResult?.ETag === `"${hash("md5", Body)}"`;
    }),
  );
}

/** Whether a listing gives what a HEAD does. One without tags, say, would look the same after someone had set them. */
export function probeDescriptions(client: S3Client, objects: Objects, vault: Vault): Promise<boolean> {
  return unlessRefused(
    vault.withScratch(async (scratch) => {
      await client.send(new PutObjectCommand({ ...addressOf(scratch), ...FULLY_LABELLED, Body }));
      const listed = await entryOf(client, scratch, true);
      const object = await objects.observe(scratch, { listed: listed && { ...listed, description: undefined } });
      if (!listed?.description || !object || object.tags.length === 0) return false;
      // The vault may add what the application's bucket does not.
      const fields = listed.description.fields.filter(([name]) => !name.startsWith("x-amz-server-side-encryption"));
      const plain = { ...object, versionId: undefined, instant: undefined, encryption: {} };
      const described = describedObject({ ...listed, description: { ...listed.description, fields } });
      return (
        identityOf({ object: described ?? null }) === identityOf({ object: plain }) &&
        described?.storageClass === plain.storageClass
      );
    }),
  );
}

/** Sends each kind of write with conditions that do not hold, since some stores accept the header and ignore it. */
export function probeConditions(client: S3Client, vault: Vault): Promise<Honoured> {
  return vault.withScratch(async (scratch) => {
    const at = addressOf(scratch);
    const original = `${scratch.key}-original`;
    for (const Key of [original, scratch.key]) await client.send(new PutObjectCommand({ ...at, Key, Body }));

    const honours = async (write: (condition: Condition) => Promise<unknown>) =>
      (await isRefused(write({ IfNoneMatch: "*" }))) && isRefused(write({ IfMatch: NO_SUCH_ETAG }));
    const CopySource = `${scratch.bucket}/${original}`;
    return {
      put: await honours((condition) => client.send(new PutObjectCommand({ ...at, ...condition, Body }))),
      copy: await honours((condition) => client.send(new CopyObjectCommand({ ...at, ...condition, CopySource }))),
      complete: await honours((condition) => uploadInParts(client, scratch, condition)),
      delete: await isRefused(client.send(new DeleteObjectCommand({ ...at, IfMatch: NO_SUCH_ETAG }))),
    };
  });
}
