/** The flags that every command takes. */
export interface GlobalOptions {
  json?: boolean;
  config?: string;
}
