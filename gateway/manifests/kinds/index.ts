import type { KindDefinition } from "../kind.ts";
import { deleteFile } from "./delete-file.ts";
import { dropDatabase } from "./drop-database.ts";
import { gitReset } from "./git-reset.ts";
import { object } from "./object.ts";
import { postgres } from "./postgres.ts";
import { sqlite } from "./sqlite.ts";

export const KINDS: readonly KindDefinition[] = [
  deleteFile,
  sqlite,
  gitReset,
  postgres,
  dropDatabase,
  object,
  // One kind to a line.
];
