import type { FastifyInstance, FastifyRequest } from "fastify";
import { z } from "zod";
import { Failure, messageOf, Refused, UsageError } from "../base/errors.ts";
import { deriveKeys, parseVerifier, sameBytes } from "../base/scram.ts";
import type { ConnectionLimit } from "../base/connection-limit.ts";
import type { Ledger } from "../ledger/ledger.ts";

declare module "fastify" {
  interface FastifyInstance {
    connectionLimit: ConnectionLimit;
  }
}

const HTTP_STATUS: Record<number, number> = { 2: 400, 3: 403 };

export const word = z.string().refine((text) => !text.includes("\0"), "must not hold a NUL");

export const faultOf = (error: unknown) => ({
  error: messageOf(error),
  status: error instanceof Failure ? error.exitStatus : 1,
});

/** In the form that client/gateway.ts turns back into an error. */
export function answerFaults(app: FastifyInstance): void {
  app.setErrorHandler((error: Error & { statusCode?: number }, _request, reply) => {
    const body = faultOf(error);
    return reply.code(HTTP_STATUS[body.status] ?? error.statusCode ?? 500).send(body);
  });
}

export function checked<T>(schema: z.ZodType<T>, given: unknown): T {
  const { data, error } = schema.safeParse(given);
  if (error) throw new UsageError(`The request is malformed: ${z.prettifyError(error)}`);
  return data;
}

export const bodyOf = <T>(schema: z.ZodType<T>, { body }: FastifyRequest): T => checked(schema, body);

/** Counts a request's connection among those that have logged in. */
export function countConnection({ server: { connectionLimit }, socket }: FastifyRequest): void {
  if (!connectionLimit.take(socket)) throw Object.assign(new Failure(connectionLimit.refusal), { statusCode: 503 });
}

/** The run that sent a request. The login is the one that it uses for Postgres. */
export async function runOf(ledger: Ledger, request: FastifyRequest): Promise<string> {
  const { headers } = request;
  const login = Buffer.from(/^Basic (.+)$/i.exec(headers.authorization ?? "")?.[1] ?? "", "base64").toString();
  const [id = "", password = ""] = login.split(":");
  const run = await ledger.run(id);
  if (run?.verifier && !run.revokedAt) {
    const { salt, iterations, storedKey } = parseVerifier(run.verifier);
    if (sameBytes((await deriveKeys(password, salt, iterations)).storedKey, storedKey)) {
      countConnection(request);
      return id;
    }
  }
  throw new Refused("blocked: these are not the credentials of a live run.");
}
