import { z } from "zod";
import type { KindDefinition } from "../kind.ts";
import type { DeletionSpec } from "./object/deletions.ts";

const spec = z.strictObject({ kind: z.literal("object"), bucket: z.string().min(1), key: z.string().min(1) });

export const object: KindDefinition<DeletionSpec> = {
  name: "object",
  entry: "s3",
  resource: () => "s3",
  spec,
  describe: ({ bucket, key }) => `DELETE s3://${bucket}/${key}`,
  async open(parts) {
    const { Deletions } = await import("./object/deletions.ts");
    return new Deletions(parts, await parts.reachable("store"));
  },
};
