import type { Call, Family } from "../call.ts";
import { Options } from "../options.ts";

function tar(call: Call): void {
  // In `tar czf out.tgz`, the first word is options without their dash.
  const [first = "", ...rest] = call.args;
  const args = first.startsWith("-")
    ? call.args
    : first
        .split("")
        .flatMap((letter) => [`-${letter}`, ...(/[fC]/.test(letter) ? rest.splice(0, 1) : [])])
        .concat(rest);
  const options = new Options(
    args,
    "f C T X I g listed-incremental index-file file directory exclude files-from to-command use-compress-program transform strip-components",
  );
  const archives = options.values("f file").filter((path) => path !== "-");
  for (const code of options.values("to-command I use-compress-program")) call.runScript(code);
  call.change("put", options.values("g listed-incremental index-file"));
  if (options.has("checkpoint-action")) call.opaque();
  if (options.has("c r u A create append update delete")) call.change("put", archives);
  else call.read(...archives);
  for (const folder of options.values("C directory")) call.enter(folder);
  if (options.has("remove-files")) call.change("delete", options.operands);
  if (!options.has("x extract get")) return call.read(...options.operands);
  if (options.has("O to-stdout")) return;
  if (options.has("P absolute-names")) call.pause("unresolved", "tar writes wherever the archive's names say");
  unpack(call, ".");
}

function unpack(call: Call, folder: string): void {
  call.change("within", [folder]);
  call.survey.addOpaque(call.name);
}

const SUFFIXES = { gz: /gzip|pigz/, bz2: /bzip/, xz: /xz/, zst: /zstd/, lz4: /lz4/, br: /brotli/ };

/** The file that a compressor makes of another. A folder's are inside it. */
function counterparts({ name }: Call, file: string, options: Options): string[] {
  if (options.has("r recursive") || file === "-") return [];
  if (name.includes("un") || options.has("d decompress"))
    return [file.replace(/\.t(gz|bz2?|xz|zst)$/, ".tar.gz").replace(/\.\w+$/, "")];
  const [usual] = Object.entries(SUFFIXES).find(([, programs]) => programs.test(name)) ?? [];
  return [file + (options.value("S suffix") ?? `.${usual}`)];
}

export const archives: Family = {
  "tar bsdtar gtar": tar,
  unzip: (call) => {
    const options = call.options("d P x");
    call.read(...options.operands.slice(0, 1));
    if (!options.has("l t p v c Z")) unpack(call, options.value("d") ?? ".");
  },
  zip: (call) => {
    const options = call.options("x i P b n");
    const [archive, ...members] = options.operands;
    if (archive && archive !== "-") call.change("put", [/\.[^/]*$/.test(archive) ? archive : `${archive}.zip`]);
    if (options.has("m move")) call.change("delete", members);
    else call.read(...members);
  },
  "7z 7za 7zz": (call) => {
    const { operands } = call.options("o p");
    if (/^[xe]$/.test(operands[0] ?? "")) unpack(call, call.options("o p").value("o") ?? ".");
    else if (!/^[lti]$/.test(operands[0] ?? "l")) {
      call.change("put", [operands[1]]);
      call.read(...(operands.length > 2 ? operands.slice(2) : ["."]));
    }
  },
  "gzip gunzip pigz bzip2 bunzip2 xz unxz zstd unzstd lz4 brotli": (call) => {
    const options = call.options("S T o suffix");
    if (options.has("c l t stdout list test o")) call.read(...options.operands);
    else
      call.change(
        "update",
        options.operands.flatMap((file) => [file, ...counterparts(call, file, options)]),
      );
    call.change("put", options.values("o"));
  },
};
