import { resolve } from "node:path";
import { installation } from "../shell/installation.ts";
import { configFolder, keyFileIn } from "../../base/key-file.ts";
import type { Settings } from "../../base/settings.ts";
import { Variables } from "../../base/variables.ts";
import { landing, located } from "../../capture/files/paths.ts";
import { registryFiles } from "../../recovery/machines/registry.ts";

/** What no prepared effect or tool call may change, whoever asks. */
export const ownPaths = ({ home, policyFile, capabilitiesFile, toolsFile, machinesFile }: Settings): string[] =>
  [
    home,
    configFolder(),
    installation(),
    policyFile,
    capabilitiesFile,
    toolsFile,
    ...registryFiles(machinesFile),
    keyFileIn(new Variables(process.env)),
  ].flatMap((path) => (path ? [located(resolve(path)), landing(resolve(path))] : []));
