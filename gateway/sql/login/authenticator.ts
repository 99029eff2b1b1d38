import { createHash } from "node:crypto";
import { serialize } from "pg-protocol";
import type { Backend } from "../../../base/backend.ts";
import { bindingMissing, passwordMissing, ConnectError } from "../../../base/connect-attempts.ts";
import { passwordOf, type PasswordSource } from "../../../base/password-command.ts";
import { SCRAM, SCRAM_PLUS } from "../../../base/scram.ts";
import { BOUND_HEADER } from "./channel-binding.ts";
import { type AuthenticationReply, decodeAuthentication } from "./login-reply.ts";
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
    const reply = decodeAuthentication(frame);
    if (reply.name === "authenticationOk") {
      if (this.#scram && !this.#serverProved) throw unproven();
      this.#checkBinding();
      this.done = true;
      return undefined;
    }
    return this.#scram ? this.#continueScram(this.#scram, reply) : this.#begin(reply);
  }

  async #begin(reply: AuthenticationReply): Promise<Buffer> {
    switch (reply.name) {
      case "authenticationCleartextPassword":
        return serialize.password(await this.#password());
      case "authenticationMD5Password":
        return serialize.password(`md5${md5(md5((await this.#password()) + this.#credentials.user), reply.salt)}`);
      case "authenticationSASL":
        return this.#beginScram(reply.mechanisms);
      default:
        throw new ConnectError("the server went on with a SCRAM exchange that had not begun");
    }
  }

  #beginScram(offered: string[]): Buffer {
    this.#bound = this.#binding !== undefined && offered.includes(SCRAM_PLUS);
    const mechanism = this.#bound ? SCRAM_PLUS : SCRAM;
    if (!offered.includes(mechanism)) throw new ConnectError(`the server does not offer ${SCRAM}`);
    // "y" lets the server notice that its offer to bind was removed on the way.
    const unboundHeader = this.#binding ? "y,," : "n,,";
    this.#scram = new ScramClient(this.#bound ? BOUND_HEADER : unboundHeader, this.#binding);
    return serialize.sendSASLInitialResponseMessage(mechanism, this.#scram.first());
  }

  async #continueScram(scram: ScramClient, reply: AuthenticationReply): Promise<Buffer | undefined> {
    if (reply.name === "authenticationSASLContinue")
      return serialize.sendSCRAMClientFinalMessage(await scram.final(reply.data, await this.#password()));
    if (reply.name !== "authenticationSASLFinal" || !scram.accepts(reply.data)) throw unproven();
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
