const unitsOf = (spellings: Record<string, number>): Map<string, number> =>
  new Map(Object.entries(spellings).flatMap(([names, size]) => names.split(" ").map((name) => [name, size] as const)));

const MILLISECONDS = unitsOf({
  "ms msec millisecond milliseconds": 1,
  "s sec secs second seconds": 1e3,
  "m min mins minute minutes": 60e3,
  "h hr hrs hour hours": 3600e3,
  "d day days": 86_400e3,
  "w week weeks": 604_800e3,
});

/** As in Postgres, a kilobyte is 1,024 bytes. */
const BYTES = unitsOf({
  " b byte bytes": 1,
  "k kb ki kib": 2 ** 10,
  "m mb mi mib": 2 ** 20,
  "g gb gi gib": 2 ** 30,
  "t tb ti tib": 2 ** 40,
});

function amountOf(text: string, units: Map<string, number>): number {
  const [, amount, unit = ""] = /^(\d+(?:\.\d+)?)\s*([a-z]*)$/.exec(text.trim().toLowerCase()) ?? [];
  return Math.round(Number(amount) * (units.get(unit) ?? NaN));
}

const positive = (value: number) => (value > 0 && Number.isSafeInteger(value) ? value : undefined);

/** `90s`, `7 days`, `1h30m`: in milliseconds, or undefined if it is no positive duration. `6M` may be months, so it is none. */
export function parseDuration(text: string): number | undefined {
  if (/\d\s*M(?![a-zA-Z])/.test(text)) return undefined;
  const terms = text.split(/(?<=[a-z])\s*(?=\d)/i);
  return positive(terms.reduce((sum, term) => sum + amountOf(term, MILLISECONDS), 0));
}

/** `4096`, `512kB`, `10GiB`: in bytes, or undefined if it is no positive size. */
export const parseSize = (text: string): number | undefined => positive(amountOf(text, BYTES));
