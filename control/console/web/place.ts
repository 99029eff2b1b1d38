const IDS = ["page", "run", "tab", "action", "approval", "undo", "before", "runsBefore"] as const;
export const FILTERS = ["text", "table", "key", "path", "of", "verdict", "since", "until"] as const;

/**
 * Where the operator is. It lives in the address, so that Back, reloading and links work. `before` and `runsBefore` list
 * the edge of each page on the way there, so that there is a way back.
 */
export type Place = Partial<Record<(typeof IDS)[number] | (typeof FILTERS)[number], string>>;

export const hrefOf = (place: Place): string =>
  `#${new URLSearchParams(Object.entries(place).filter(([, value]) => value))}`;

export function currentPlace(): Place {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries([
    // Anyone can send a link, and some of these end up in a command that is offered for copying.
    ...IDS.map((field) => [field, /^\w[\w.-]*$/.exec(given.get(field) ?? "")?.[0]]),
    ...FILTERS.map((field) => [field, given.get(field)?.trim() || undefined]),
  ]);
}

/** What to ask for as `before`. */
export const edgeOf = (trail: string | undefined): string | undefined => trail?.split(".").at(-1);
