import type { ClientRequest, IncomingMessage } from "node:http";
import type { S3Client } from "@aws-sdk/client-s3";

/** MinIO closes a connection after it has refused a write, and does not say so. The next request on it would be lost. */
export function retireIfRefused(request: ClientRequest, status = 0): void {
  if (status >= 400 && ["PUT", "POST"].includes(request.method)) request.shouldKeepAlive = false;
}

export function retireRefusedConnections(client: S3Client): void {
  client.middlewareStack.add(
    (next) => async (args) => {
      const result = await next(args);
      const { body } = result.response as { body?: IncomingMessage & { req?: ClientRequest } };
      if (body?.req) retireIfRefused(body.req, body.statusCode);
      return result;
    },
    // Before the answer is read, which frees its connection.
    { step: "deserialize", priority: "low" },
  );
}
