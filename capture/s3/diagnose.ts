import { PutObjectCommand } from "@aws-sdk/client-s3";
import { newId } from "../../base/ids.ts";
import { counted } from "../../base/text.ts";
import type { Diagnosis } from "../postgres/install/diagnose.ts";
import type { Access } from "./access.ts";
import { faultOf } from "./faults.ts";
import { saveImage } from "./images.ts";
import { enabledRules, lifeUnder } from "./lifecycle.ts";
import { addressOf } from "./objects.ts";
import { Rehearsals } from "./rehearse.ts";
import type { StoredBucket } from "./state.ts";
import type { Honoured } from "./transfer.ts";
import { rootOf, textOf } from "./xml.ts";

function races(honoured: Honoured): Diagnosis {
  const { put, copy, complete } = honoured;
  const cases = Object.entries({
    "removes an object that the run created": honoured.delete,
    "restores an object of up to 8 MB": copy || put,
    "restores an object of up to 5 GB": copy || complete,
    "restores an object of over 5 GB": complete,
    "restores an object whose headers are not ASCII": copy,
    "restores tags, an ACL or a bucket's settings": false,
  }).flatMap(([when, isSafe]) => (isSafe ? [] : [when]));
  const writes = Object.entries(honoured).flatMap(([write, holds]) => (holds ? [write] : []));
  return {
    check: "conditional writes",
    ok: put || copy,
    message: `the store honours conditions on ${writes.join(", ") || "no write"}. Undo looks just before it writes, and could race with another writer where it ${cases.join("; ")}`,
    mend:
      honoured.delete && copy ? undefined : "Turn on versioning, so that an upload which loses such a race is kept.",
  };
}

function retention({ vault, retentionMs }: Access, { configs, withheld }: StoredBucket): Diagnosis {
  const check = "vault lifecycle";
  if (withheld.includes("lifecycle")) {
    const mend = `Allow s3:GetLifecycleConfiguration on ${vault.bucket}.`;
    return {
      check,
      ok: false,
      message: "the vault's lifecycle rules cannot be read, so no image can be proved to last",
      mend,
    };
  }
  const life = lifeUnder(enabledRules(configs.lifecycle), vault.imagePrefix, "current");
  if (life < retentionMs) {
    const message = `a rule expires or archives images after ${counted(Math.max(0, Math.floor(life / 86_400e3)), "day")}, sooner than BELAY_RETENTION`;
    return { check, ok: false, message, mend: `Remove that rule from ${vault.bucket}. Belay prunes the vault itself.` };
  }
  if (textOf(rootOf(configs["object-lock"] ?? ""), "DefaultRetention") !== undefined) {
    const mend = "Set BELAY_S3_VAULT to a bucket without a default retention.";
    return { check, ok: false, message: "object lock keeps images from being pruned or forgotten", mend };
  }
  return { check, ok: true, message: "no rule removes an image before BELAY_RETENTION is over" };
}

/** Saves an object as a write's image is saved, and restores it as an undo would. */
async function saving(access: Access): Promise<Diagnosis> {
  const [{ client, objects, vault }, action, check] = [access, newId("act"), "vault"];
  try {
    await vault.withScratch(async (scratch) => {
      await client.send(new PutObjectCommand({ ...addressOf(scratch), Body: "doctor", ContentType: "text/plain" }));
      const object = await objects.observe(scratch);
      if (!object) throw new Error("an object that was just written cannot be read");
      if (object.withheld) throw new Error(`Belay's keys may not read an object's ${object.withheld.join(" and ")}`);
      const saved = await saveImage(access, scratch, object, action);
      await new Rehearsals(access).restoring(action, (restore) => restore(scratch, saved));
    });
    return { check, ok: true, message: `an image was saved in s3://${vault.bucket}, and restored from it` };
  } catch (error) {
    const message = `s3://${vault.bucket} cannot keep an image: ${faultOf(error)}`;
    return { check, ok: false, message, mend: "Let Belay's keys put, copy, read and delete objects there." };
  } finally {
    await vault.erase([action]).catch(() => {});
  }
}

async function ownership({ vault }: Access): Promise<Diagnosis[]> {
  const isOwn = await vault.isOwn();
  const message = `s3://${vault.bucket} ${isOwn === false ? "belongs" : "may belong"} to another account`;
  const mend = "Set BELAY_S3_VAULT_OWNER to the id of the account that should own it.";
  return isOwn ? [] : [{ check: "vault owner", ok: false, message, mend }];
}

/** What is and is not protected in the store. It writes only in the vault, and removes what it wrote. */
export async function diagnose(access: Access): Promise<Diagnosis[]> {
  const { vault, buckets } = access;
  try {
    const bucket = await buckets.observe(vault.bucket);
    if (!bucket)
      return [{ check: "vault", ok: false, message: `there is no bucket ${vault.bucket}`, mend: "belay protect" }];
    await vault.checkFormat();
    const saved = await saving(access);
    if (!saved.ok) return [saved];
    const shared = bucket.configs.policy && "Check that the vault's bucket policy opens it to nobody else.";
    return [
      { ...saved, mend: shared },
      ...(await ownership(access)),
      retention(access, bucket),
      races(await access.honoured()),
    ];
  } catch (error) {
    const message = `s3://${vault.bucket} cannot be used: ${faultOf(error)}`;
    return [
      { check: "vault", ok: false, message, mend: "Check BELAY_S3_ENDPOINT, BELAY_S3_VAULT and the store's keys." },
    ];
  }
}
