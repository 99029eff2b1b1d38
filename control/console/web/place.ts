const FIELDS = ["page", "run", "tab", "action", "before", "runsBefore"] as const;

/** Where the operator is. It lives in the address, so that Back, reloading and links work. */
export type Place = Partial<Record<(typeof FIELDS)[number], string>>;

export const hrefOf = (place: Place): string =>
  `#${new URLSearchParams(Object.entries(place).filter(([, value]) => value))}`;

export function currentPlace(): Place {
  const given = new URLSearchParams(location.hash.slice(1));
  // Anyone can send a link, and some of these end up in a command that is offered for copying.
  return Object.fromEntries(FIELDS.map((field) => [field, /^\w[\w-]*$/.exec(given.get(field) ?? "")?.[0]]));
}
