import { getNodePath, getNodeValue } from "jsonc-parser";
import { repeatedKey } from "../policy/file.ts";
import { readJsonFile } from "./json-file.ts";

export function readManifest(file: string): unknown {
  const { root, fault } = readJsonFile("Manifest", file, '{"effects": [...]}');
  const repeated = repeatedKey(root);
  if (repeated) throw fault(repeated.offset, `the key "${getNodePath(repeated).at(-1)}" is given twice`);
  return getNodeValue(root);
}
