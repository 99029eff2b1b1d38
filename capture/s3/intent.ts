import type { Source } from "./objects.ts";
import type { Pairs } from "./state.ts";

export type Digests = Partial<Record<"md5" | "sha1" | "sha256" | "crc32" | "crc32c" | "crc64nvme", string>>;

/** What the store said of a write that it took. */
export interface Answer {
  etag?: string;
  versionId?: string;
  /** The keys of a batch for which it gave an error. */
  failed?: string[];
}

export interface Removal {
  /** The versions and markers that the request names. */
  named: string[];
  /** The ETag of each version that the key had, by id. Any of them may come to light. */
  history: Record<string, string>;
}

export type OutcomeKeys =
  | { write: "put"; size?: number; digests: Digests; metadata: Pairs; contentType?: string; expires?: string }
  | { write: "copy"; source?: Source; metadata: Pairs }
  | { write: "complete"; uploadId: string; etag: string }
  /** By target, for the keys of which it names versions. */
  | { write: "delete"; removals: Record<string, Removal> }
  | { write: "tags"; tags: Pairs }
  | { write: "configure"; config: string; text: string }
  | { write: "acl" | "create-bucket" | "delete-bucket" | "other" };

/** What is stored before a write is sent, to recognise its effect by. */
export type Intent = OutcomeKeys & {
  /** False while the end of an upload has not gone out, so that it cannot have landed. */
  released: boolean;
  /** Of the whole request, by which its retry is recognised. Set once it is released. */
  digest?: string;
  /** Set where the store answered, but could not be read afterwards. */
  answer?: Answer;
};
