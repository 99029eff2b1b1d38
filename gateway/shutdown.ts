/** Collects what has to be closed, and closes it in the reverse order. */
export interface Shutdown {
  defer(step: () => unknown): void;
  closing<T extends { close(): unknown }>(opened: T): T;
}
