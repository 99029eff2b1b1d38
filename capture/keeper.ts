import type { Head } from "../ledger/chain/chain.ts";
import type { KeyChange } from "../ledger/approvals/keys.ts";
import type { Ledger } from "../ledger/ledger.ts";

/** Where a ledger stood when it last met a store. It also holds what a restored ledger could not safely do without. */
export interface Mark extends Head {
  version: 1;
  /** Made up with the first mark, so that the store is known again at another address. */
  storeId: string;
  epoch: number;
  keys: KeyChange[];
  frozen: boolean;
}

export interface Inventory {
  /** False when it holds nothing at all, so that filling it overwrites nothing. */
  exists: boolean;
  /** Actions whose images the ledger expects there, and that are gone. */
  lost: string[];
  /** Those whose images are there, and are not what was saved. */
  damaged: string[];
  /** Actions that it has a record of, which proves that they were applied. */
  recorded: string[];
  /** Actions that it has images of, and no record. */
  imaged: string[];
  /** Of every image, when they were read. */
  digest: string;
}

export type StoreName = "database" | "vault" | "files" | "dumps";

/** A store of images, as the fence sees it. */
export interface Keeper {
  name: StoreName;
  /** For a store outside the home. Each installation has its own mark. */
  marks?: {
    /** Its address. Null for a sample, which may be made anew at any time. */
    place: string | null;
    /** Unchecked. Undefined if there is none. */
    read(installation: string): Promise<unknown>;
    /** Never replaces a later mark. */
    write(installation: string, mark: Mark, ledger: Ledger): Promise<void>;
  };
  /** Changes nothing. A `glance` does not read the images. */
  inventory(ledger: Ledger, look: "glance" | "read"): Promise<Inventory>;
  /** Brings the ledger the records that it lacks. Safe to repeat. */
  importRecords?(ledger: Ledger): Promise<void>;
  /** For a store in the home: copies it to the same place under `folder`, and gives the paths from there. */
  copyTo?(folder: string): Promise<string[]>;
  /** Fills it from such a copy, and overwrites nothing. */
  fillFrom?(folder: string): Promise<void>;
}

export const isLater = (mark: Pick<Mark, "epoch" | "seq">, other: Pick<Mark, "epoch" | "seq">): boolean =>
  mark.epoch > other.epoch || (mark.epoch === other.epoch && mark.seq > other.seq);
