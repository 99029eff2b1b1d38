import {
  createPrivateKey,
  createPublicKey,
  generateKeyPairSync,
  type KeyObject,
  randomBytes,
  scryptSync,
  sign,
} from "node:crypto";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { z } from "zod";
import { Failure, Refused, UsageError } from "../base/errors.ts";
import { keyFileIn } from "../base/key-file.ts";
import { readTextFile } from "../base/text-file.ts";
import { Variables } from "../base/variables.ts";
import { askPassphrase } from "./passphrase.ts";
import { formatPublicKey, keyIdOf } from "./public-key.ts";
import { payloadOf, signedBytes, type Signer, tokenOf } from "./token.ts";

export type { Signer } from "./token.ts";

export interface SignerOptions {
  /** The command's `--config`. */
  config?: string;
  /** Instead of BELAY_AUTHORITY_KEY. */
  keyFile?: string;
  /** Instead of asking on the terminal. */
  passphrase?: string;
}

/** `privateKey` is PKCS #8 in PEM. It is encrypted if there is a salt. */
const storedKey = z.object({
  version: z.literal(1),
  publicKey: z.string(),
  salt: z.string().nullable(),
  privateKey: z.string(),
});

export const keyFileOf = ({ config, keyFile }: SignerOptions): string =>
  keyFile ?? keyFileIn(new Variables(process.env, config));

/** OpenSSL's own derivation is so quick that a stolen key's passphrase could be guessed. */
const stretch = (passphrase: string, salt: string): string =>
  scryptSync(passphrase.normalize(), salt, 32, { N: 2 ** 17, maxmem: 2 ** 28 }).toString("hex");

function signerOf(privateKey: KeyObject): Signer {
  const publicKey = formatPublicKey(createPublicKey(privateKey));
  const keyId = keyIdOf(publicKey);
  return {
    keyId,
    publicKey,
    async sign(kind, claims) {
      const payload = payloadOf(claims);
      return tokenOf(keyId, payload, sign(null, signedBytes(kind, keyId, payload), privateKey));
    },
  };
}

function readKey(file: string): z.output<typeof storedKey> {
  if (!existsSync(file))
    throw new UsageError(`There is no key at ${file}. "belay keygen" makes one; BELAY_AUTHORITY_KEY names another.`);
  const text = readTextFile("the key", file);
  try {
    return storedKey.parse(JSON.parse(text));
  } catch {
    // The parser's message would quote the key.
    throw new Failure(`${file} is not a key that this version of Belay can read.`);
  }
}

/** Never overwrites a file. */
export function createKey(file: string, passphrase?: string): Signer {
  const key = generateKeyPairSync("ed25519").privateKey;
  const signer = signerOf(key);
  const salt = passphrase ? randomBytes(16).toString("hex") : null;
  const encryption = passphrase && salt ? { cipher: "aes-256-cbc", passphrase: stretch(passphrase, salt) } : {};
  const privateKey = key.export({ type: "pkcs8", format: "pem", ...encryption });
  const stored = { version: 1, publicKey: signer.publicKey, salt, privateKey };
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  writeFileSync(file, JSON.stringify(stored, null, 2), { mode: 0o600, flag: "wx", flush: true });
  return signer;
}

export const publicKeyIn = (file: string): string => readKey(file).publicKey;

export async function openSigner(options: SignerOptions = {}): Promise<Signer> {
  const file = keyFileOf(options);
  const { salt, privateKey: key } = readKey(file);
  if (salt === null) return signerOf(createPrivateKey(key));
  const passphrase = stretch(options.passphrase ?? (await askPassphrase(`Passphrase for ${file}: `)), salt);
  try {
    return signerOf(createPrivateKey({ key, passphrase }));
  } catch {
    throw new Refused("That is not the key's passphrase. Nothing was signed.");
  }
}
