import { getNodeValue } from "jsonc-parser";
import type { Resolution } from "../../../capture/undo-plan.ts";
import { readJsonFile } from "../../json-file.ts";

const CHOICES: readonly Resolution[] = ["keep", "restore", "subtract"];
const EXAMPLE = '{"CONFLICT_ID": "keep"}, with the ids that --dry-run lists';

const plain = (text: unknown): string => (typeof text === "string" ? text.trim().toLowerCase() : "");

export function readResolutions(file: string): Map<string, Resolution> {
  const { root, fault } = readJsonFile("Resolve file", file, EXAMPLE);
  if (root.type !== "object") throw fault(root.offset, `it is not a JSON object. Write ${EXAMPLE}`);
  const resolutions = new Map<string, Resolution>();
  for (const { offset, children: [key, value] = [] } of root.children ?? []) {
    const [id, choice] = [plain(key?.value), CHOICES.find((one) => one === plain(value?.value))];
    if (!choice) {
      const given = JSON.stringify(value && getNodeValue(value)).slice(0, 40);
      throw fault(offset, `${given} is no choice for "${id}". Write "keep", "restore" or "subtract"`);
    }
    const earlier = resolutions.get(id) ?? choice;
    if (earlier !== choice)
      throw fault(offset, `"${id}" is given twice, as "${earlier}" and as "${choice}". Remove one`);
    resolutions.set(id, choice);
  }
  return resolutions;
}
