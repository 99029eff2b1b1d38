import type { Watcher } from "../wire/replies.ts";

interface Slot<Value> {
  confirmed: Value | undefined;
  forecast: { value: Value | undefined; batch: number } | undefined;
}

/**
 * The client's prepared statements, or its portals. Messages are relayed without waiting for their answers, so an
 * entry is a forecast until the server has confirmed it, and is taken back if the server fails or skips the message.
 */
export class Named<Value> {
  /** Kept apart, since nearly every query uses it. */
  readonly #unnamed: Slot<Value> = { confirmed: undefined, forecast: undefined };
  readonly #slots = new Map<string, Slot<Value>>();

  get(name: string): Value | undefined {
    const slot = this.#slot(name);
    return slot?.forecast ? slot.forecast.value : slot?.confirmed;
  }

  /** Within one batch a forecast is safe: if it fails, the server skips all that relied on it. */
  isCertain(name: string, batch: number): boolean {
    return (this.#slot(name)?.forecast?.batch ?? batch) === batch;
  }

  /** Undefined closes the name. The watcher belongs on the message that does it. */
  set(name: string, value: Value | undefined, batch: number): Watcher {
    const slot = this.#slot(name) ?? { confirmed: undefined, forecast: undefined };
    if (name !== "") this.#slots.set(name, slot);
    const forecast = (slot.forecast = { value, batch });
    return {
      finish: (outcome) => {
        if (slot.forecast === forecast) slot.forecast = undefined;
        if (outcome === "done") slot.confirmed = value;
        if (name !== "" && slot.confirmed === undefined) this.drop(name);
      },
    };
  }

  /** Without a name, all but the unnamed one. */
  drop(name?: string): void {
    if (this.#slots.size === 0) return;
    for (const key of name === undefined ? this.#slots.keys() : [name]) {
      const slot = this.#slots.get(key);
      if (slot?.forecast) slot.confirmed = undefined;
      else this.#slots.delete(key);
    }
  }

  dropUnnamed(): void {
    this.#unnamed.confirmed = undefined;
  }

  #slot(name: string): Slot<Value> | undefined {
    return name === "" ? this.#unnamed : this.#slots.get(name);
  }
}
