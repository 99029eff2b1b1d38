import { DeleteObjectCommand, type S3Client } from "@aws-sdk/client-s3";
import { faultOf, statusOf } from "../../../../capture/s3/faults.ts";
import { addressOf } from "../../../../capture/s3/objects.ts";
import type { ObjectRef } from "../../../../capture/s3/state.ts";
import type { Delivery, Exchange, StoreReply } from "../../../object/exchange.ts";

/** A DeleteObject of Belay's own, in the form in which the proxy hands over an agent's. */
export class DeleteRequest implements Pick<Exchange, "send" | "delivery"> {
  readonly delivery: Delivery = { complete: false, digests: {} };

  constructor(
    private readonly client: S3Client,
    private readonly ref: ObjectRef,
    private readonly ifMatch?: string,
  ) {}

  async send({ beforeEnd }: { beforeEnd?: () => Promise<void> } = {}): Promise<StoreReply> {
    await beforeEnd?.();
    this.delivery.complete = true;
    try {
      const command = new DeleteObjectCommand({ ...addressOf(this.ref), IfMatch: this.ifMatch });
      const { VersionId } = await this.client.send(command);
      return { status: 204, headers: { "x-amz-version-id": VersionId }, text: async () => "" };
    } catch (error) {
      const status = statusOf(error);
      if (status === undefined) throw error;
      return { status, headers: {}, text: async () => faultOf(error) };
    }
  }
}
