import { askUnseen } from "../base/ask-unseen.ts";
import { Refused, UsageError } from "../base/errors.ts";

/** Read from the terminal alone: a variable, an argument or a file would be within an agent's reach. */
export async function askPassphrase(question: string): Promise<string> {
  if (!process.stdin.isTTY) throw new UsageError("A passphrase is needed, and there is no terminal to ask for it on.");
  const answer = await askUnseen(question);
  if (answer === undefined) throw new Refused("Nothing was signed.");
  return answer;
}

export async function askNewPassphrase(): Promise<string> {
  if (!process.stdin.isTTY)
    throw new UsageError("There is no terminal to ask for a passphrase on. Use one, or add --no-passphrase.");
  const passphrase = await askPassphrase("Passphrase for the new key: ");
  if (!passphrase) throw new UsageError("The passphrase is empty. For a key without one, add --no-passphrase.");
  if (passphrase !== (await askPassphrase("Once more: "))) throw new UsageError("The two passphrases differ.");
  return passphrase;
}
