import { updateAndUndo } from "../bulk-update.ts";
import { type Part, whole } from "../rounds.ts";

const ROWS_PER_SCALE = 100_000;

export const bulk: Part = async (rig, options) => {
  const scale = Math.ceil(3 / options.shrink);
  const rows = scale * ROWS_PER_SCALE;
  await using template = await rig.database();
  await rig.program("pgbench", "--initialize", "--quiet", `--scale=${scale}`, template.url);
  const times = await updateAndUndo(rig, options, {
    template: template.name,
    update: "update pgbench_accounts set abalance = abalance + 1",
    check: ["select sum(abalance) from pgbench_accounts", `${rows}`, "0"],
  });
  return [`UPDATE of ${whole(rows)} rows, guarantee mode`, ...times];
};
