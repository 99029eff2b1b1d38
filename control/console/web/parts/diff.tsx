import { differingParts, printable } from "../../../../base/text.ts";
import type { RowChange, Values } from "../../../../capture/undo-plan.ts";
import type { SchemaDiff } from "../../../../capture/postgres/schema/diff.ts";

const LONGEST_VALUE = 300;

export type Version = [label: string, tone: string, values: Values];

function Value({ value }: { value: string | null | undefined }) {
  if (value === undefined) return null;
  if (value === null || value === "") return <i>{value === null ? "NULL" : "empty"}</i>;
  return <bdi>{printable(value)}</bdi>;
}

const cellOf = (values: Values, column: string) => (Object.hasOwn(values, column) ? values[column] : undefined);

/** One column of a row's versions. Of long values, the part in which they differ. */
function cellsOf(group: Version[], column: string) {
  const cells = group.map(([, , values]) => cellOf(values, column));
  const parts = differingParts(
    cells.filter((cell) => typeof cell === "string"),
    LONGEST_VALUE,
  );
  return {
    differs: new Set(cells).size > 1,
    shown: cells.map((cell) => (typeof cell === "string" ? parts.shift() : cell)),
  };
}

/** Each group holds the versions of one row. The cells in which they differ stand out. */
export function Versions({ title, groups }: { title: string; groups: Version[][] }) {
  const names = [...new Set(groups.flat().flatMap(([, , values]) => Object.keys(values)))];
  const cells = groups.map((group) => new Map(names.map((name) => [name, cellsOf(group, name)])));
  const isChanged = (name: string) => cells.some((row) => row.get(name)?.differs);
  // After the key, so that a narrow screen shows what changed without scrolling.
  const columns = [
    ...names.slice(0, 1),
    ...names.slice(1).toSorted((a, b) => Number(isChanged(b)) - Number(isChanged(a))),
  ];
  return (
    <figure class="diff">
      <figcaption>{title}</figcaption>
      <div class="scroll" tabIndex={0} role="group" aria-label={title}>
        <table>
          <thead>
            <tr>
              <td />
              {columns.map((column) => (
                <th key={column}>{printable(column)}</th>
              ))}
            </tr>
          </thead>
          {groups.map((group, at) => (
            <tbody key={at}>
              {group.map(([label, tone], version) => (
                <tr key={label} class={tone}>
                  <th scope="row">{label}</th>
                  {columns.map((column) => (
                    <td key={column} class={cells[at]?.get(column)?.differs ? "changed" : undefined}>
                      <Value value={cells[at]?.get(column)?.shown[version]} />
                    </td>
                  ))}
                </tr>
              ))}
            </tbody>
          ))}
        </table>
      </div>
    </figure>
  );
}

const versionsOf = ({ key, from, to }: RowChange): Version[] => [
  ...(from ? [["−", "bad", { ...key, ...from }] satisfies Version] : []),
  ...(to ? [["+", "good", { ...key, ...to }] satisfies Version] : []),
];

const PATCH_TONES: Record<string, string> = { "-": "bad", "+": "good", "@": "muted" };

const Patch = ({ title, lines }: { title: string; lines: string[] }) => (
  <figure class="diff patch">
    <figcaption>{title}</figcaption>
    <ul>
      {lines.map((line, at) => (
        <li key={at} class={PATCH_TONES[line.charAt(0)]}>
          {line}
        </li>
      ))}
    </ul>
  </figure>
);

export const RowDiff = ({ rows }: { rows: RowChange[] }) => (
  <>
    {[...new Set(rows.map(({ table }) => table))].map((table) => (
      <Versions key={table} title={table} groups={rows.filter((row) => row.table === table).map(versionsOf)} />
    ))}
    {rows.map(
      ({ key, patch }, at) => patch && <Patch key={at} title={Object.values(key ?? {}).join(" ")} lines={patch} />,
    )}
  </>
);

export const SchemaChange = ({ dropped, added, altered, inverse }: SchemaDiff) => (
  <figure class="diff">
    <ul>
      {dropped.map((label) => (
        <li key={label} class="bad">
          <b>−</b> {label}
        </li>
      ))}
      {added.map((label) => (
        <li key={label} class="good">
          <b>+</b> {label}
        </li>
      ))}
      {altered.map((label) => (
        <li key={label} class="warn">
          <b>~</b> {label}
        </li>
      ))}
    </ul>
    <figcaption>The way back</figcaption>
    <pre>{inverse.join("\n")}</pre>
  </figure>
);
