/** Our side of a SCRAM exchange with Postgres, as text in and text out. */

import { LRUCache } from "lru-cache";
import { ConnectError } from "../../../base/connect-attempts.ts";
import { deriveKeys, hmac, newNonce, sameBytes, type ScramKeys, xor } from "../../../base/scram.ts";
import { bindingAttribute } from "./channel-binding.ts";

const SERVER_FIRST = /^r=([^,]+),s=([^,]+),i=([1-9]\d{0,8})(?:,|$)/;

// PBKDF2 is most of a login's cost, and a role's salt changes only with its password.
// Promises are kept, so that a pool opening many connections at once derives once.
const derived = new LRUCache<string, Promise<ScramKeys>>({ max: 16 });

function keysFor(password: string, salt: string, iterations: number): Promise<ScramKeys> {
  const id = `${iterations},${salt},${password}`;
  const keys = derived.get(id) ?? deriveKeys(password, Buffer.from(salt, "base64"), iterations);
  derived.set(id, keys);
  return keys;
}

export class ScramClient {
  readonly #header: string;
  readonly #binding: Buffer | undefined;
  readonly #nonce = newNonce();
  readonly #firstBare = `n=,r=${this.#nonce}`;
  #serverSignature: Buffer | undefined;

  constructor(header: string, binding: Buffer | undefined) {
    this.#header = header;
    this.#binding = binding;
  }

  first(): string {
    return this.#header + this.#firstBare;
  }

  async final(serverFirst: string, password: string): Promise<string> {
    const [, nonce, salt, iterations] = SERVER_FIRST.exec(serverFirst) ?? [];
    if (!nonce?.startsWith(this.#nonce) || !salt) throw new ConnectError("the server's SCRAM challenge is malformed");
    const { clientKey, storedKey, serverKey } = await keysFor(password, salt, Number(iterations));
    const signed = `c=${bindingAttribute(this.#header, this.#binding)},r=${nonce}`;
    const transcript = `${this.#firstBare},${serverFirst},${signed}`;
    this.#serverSignature = hmac(serverKey, transcript);
    return `${signed},p=${xor(clientKey, hmac(storedKey, transcript)).toString("base64")}`;
  }

  /** Whether the server has shown that it knows the password too. */
  accepts(serverFinal: string): boolean {
    const signature = /^v=([^,]+)/.exec(serverFinal)?.[1];
    if (!signature || !this.#serverSignature) return false;
    return sameBytes(Buffer.from(signature, "base64"), this.#serverSignature);
  }
}
