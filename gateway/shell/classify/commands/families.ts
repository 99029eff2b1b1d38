import type { Family } from "../call.ts";
import { archives } from "./archives.ts";
import { belay } from "./belay.ts";
import { builtins } from "./builtins.ts";
import { cloud } from "./cloud.ts";
import { containers } from "./containers.ts";
import { databases } from "./databases.ts";
import { editors } from "./editors.ts";
import { files } from "./files.ts";
import { finders } from "./find.ts";
import { git } from "./git.ts";
import { interpreters } from "./interpreters.ts";
import { network } from "./network.ts";
import { packages } from "./packages.ts";
import { printers } from "./printers.ts";
import { readers } from "./readers.ts";
import { shells } from "./shells.ts";
import { stores } from "./stores.ts";
import { system } from "./system.ts";
import { tools } from "./tools.ts";
import { wrappers } from "./wrappers.ts";

export const FAMILIES: Family[] = [
  archives,
  belay,
  builtins,
  cloud,
  containers,
  databases,
  editors,
  files,
  finders,
  git,
  interpreters,
  network,
  packages,
  printers,
  readers,
  shells,
  stores,
  system,
  tools,
  wrappers,
];
