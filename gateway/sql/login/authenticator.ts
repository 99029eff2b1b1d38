import { createHash } from "node:crypto";
import type { Backend } from "../../../base/backend.ts";
import { bindingMissing, passwordMissing, ConnectError } from "../../../base/connect-attempts.ts";
import { passwordOf, type PasswordSource } from "../../../base/password-command.ts";
import { SCRAM, SCRAM_PLUS } from "../../../base/scram.ts";
import { cstring, HEADER_BYTES, int32, message } from "../wire/encode.ts";
import { Authentication } from "./authentication-request.ts";
import { BOUND_HEADER } from "./channel-binding.ts";
import { ScramClient } from "./scram-client.ts";

type Credentials = Pick<Backend, "user" | "channelBinding"> & PasswordSource;

const md5 = (text: string, salt: Buffer = Buffer.alloc(0)): string =>
  createHash("md5").update(text).update(salt).digest("hex");

const unproven = (): ConnectError => new ConnectError("the server could not prove that it knows the password");

/** Answers Postgres's Authentication messages, whichever method pg_hba.conf chose. */
export class Authenticator {
  /** AuthenticationOk has arrived, and was believed. */
  done = false;
  readonly #credentials: Credentials;
  readonly #binding: Buffer | undefined;
  #scram: ScramClient | undefined;
  #bound = false;
  #serverProved = false;

  /** `binding` is the hash of the server's certificate, under TLS. */
  constructor(credentials: Credentials, binding: Buffer | undefined) {
    this.#credentials = credentials;
    this.#binding = credentials.channelBinding === "disable" ? undefined : binding;
  }

  /** The message to send back, if one is due. */
  async answer(frame: Buffer): Promise<Buffer | undefined> {
    if (frame.length < HEADER_BYTES + 4) throw new ConnectError("the server's authentication request is malformed");
    const code = frame.readInt32BE(HEADER_BYTES);
    const data = frame.subarray(HEADER_BYTES + 4);
    if (code === Authentication.ok) {
      if (this.#scram && !this.#serverProved) throw unproven();
      this.#checkBinding();
      this.done = true;
      return undefined;
    }
    return this.#scram ? this.#continueScram(this.#scram, code, data.toString()) : this.#begin(code, data);
  }

  async #begin(code: number, data: Buffer): Promise<Buffer> {
    switch (code) {
      case Authentication.cleartextPassword:
        return message("p", cstring(await this.#password()));
      case Authentication.md5Password:
        return message("p", cstring(`md5${md5(md5((await this.#password()) + this.#credentials.user), data)}`));
      case Authentication.sasl:
        return this.#beginScram(data.toString().split("\0"));
      default:
        throw new ConnectError(`the server asks for authentication method ${code}; Belay has SCRAM, MD5 and password`);
    }
  }

  #beginScram(offered: string[]): Buffer {
    this.#bound = this.#binding !== undefined && offered.includes(SCRAM_PLUS);
    const mechanism = this.#bound ? SCRAM_PLUS : SCRAM;
    if (!offered.includes(mechanism)) throw new ConnectError(`the server does not offer ${SCRAM}`);
    // "y" lets the server notice that its offer to bind was removed on the way.
    const unboundHeader = this.#binding ? "y,," : "n,,";
    this.#scram = new ScramClient(this.#bound ? BOUND_HEADER : unboundHeader, this.#binding);
    const first = Buffer.from(this.#scram.first());
    return message("p", cstring(mechanism), int32(first.length), first);
  }

  async #continueScram(scram: ScramClient, code: number, text: string): Promise<Buffer | undefined> {
    if (code === Authentication.saslContinue)
      return message("p", Buffer.from(await scram.final(text, await this.#password())));
    if (code !== Authentication.saslFinal || !scram.accepts(text)) throw unproven();
    this.#serverProved = true;
    return undefined;
  }

  #checkBinding(): void {
    if (this.#credentials.channelBinding === "require" && !this.#bound) throw bindingMissing();
  }

  async #password(): Promise<string> {
    // Before anything made from the password is sent, or the requirement would protect nothing.
    this.#checkBinding();
    const password = await passwordOf(this.#credentials);
    if (!password) throw passwordMissing();
    return password;
  }
}
