import { list } from "./text.ts";

/** A command's arguments, read as getopt would. Names come in one spaced string, without dashes; a long name that takes one dash keeps it. */
export class Options {
  operands: string[] = [];
  private readonly given: [name: string, value?: string][] = [];

  /** With `stopAtOperand`, all from the first operand on is left alone: it is another command. */
  constructor(args: readonly string[], valued = "", stopAtOperand = false) {
    const takesValue = new Set(list(valued));
    for (let index = 0; index < args.length; index++) {
      const arg = args[index] ?? "";
      const isOperand = !arg.startsWith("-") || arg === "-";
      if (arg === "--" || (isOperand && stopAtOperand)) {
        this.operands = this.operands.concat(args.slice(isOperand ? index : index + 1));
        break;
      }
      const [, name = "", value] = /^--?([^=]*)(?:=(.*))?$/s.exec(arg) ?? [];
      if (isOperand) this.operands.push(arg);
      else if (arg.startsWith("--") || (name.length > 1 && takesValue.has(`-${name}`))) {
        const hasValue = takesValue.has(name) || takesValue.has(`-${name}`);
        // getopt takes any start of a name, as in `sort --out=x`.
        const meant = hasValue || !value ? undefined : [...takesValue].find((full) => full.startsWith(name));
        if (meant) this.given.push([meant, value]);
        this.given.push([name, value ?? (hasValue ? args[++index] : undefined)]);
      } else {
        for (let at = 1; at < arg.length; at++) {
          const letter = arg.charAt(at);
          this.given.push(takesValue.has(letter) ? [letter, arg.slice(at + 1) || args[++index]] : [letter]);
          if (takesValue.has(letter)) break;
        }
      }
    }
  }

  has(names: string): boolean {
    const wanted = list(names);
    return this.given.some(([name]) => wanted.includes(name));
  }

  /** Like `has`, for programs that take any start of a long option's name. */
  hasStartOf(names: string): boolean {
    const wanted = list(names);
    return this.given.some(([name]) =>
      wanted.some((full) => full === name || (name.length > 1 && full.startsWith(name))),
    );
  }

  values(names: string): string[] {
    const wanted = list(names);
    return this.given.flatMap(([name, value]) => (wanted.includes(name) && value !== undefined ? [value] : []));
  }

  value(names: string): string | undefined {
    return this.values(names).at(-1);
  }
}

/**
 * The operands of a program with more options than Belay knows. A word that follows an unknown option may be its value,
 * so `targets` has each word that may be the last operand.
 */
export function possibleOperands(args: readonly string[], valued: string, flags: string) {
  const { operands } = new Options(args, valued);
  const known = new Set(list(`${valued} ${flags}`));
  const isUnknownOption = (arg = "") =>
    /^--[^=]+$/.test(arg) ? !known.has(arg.slice(2)) : /^-\w+$/.test(arg) && !known.has(arg.slice(-1));
  const isSure = (word: string) => !isUnknownOption(args[args.lastIndexOf(word) - 1]);
  return { operands, targets: operands.slice(Math.max(0, operands.findLastIndex(isSure))) };
}
