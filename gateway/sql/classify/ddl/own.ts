import { forbidden, OWN_SCHEMA, type Fact, type ObjectName } from "../syntax/facts.ts";
import { guardSetting } from "../syntax/settings.ts";
import { descendants, findAll, option, unwrap, words } from "../syntax/tree.ts";

const hasOwnPrefix = (name: string): boolean => name.startsWith(`${OWN_SCHEMA}_`);

/** Whether the name alone shows that an object is Belay's. */
export function isOwnObject({ type, schema, name, member }: ObjectName): boolean {
  if (schema === OWN_SCHEMA) return true;
  if (member) return member.type === "trigger" && hasOwnPrefix(member.name);
  if (type === "parameter acl") return guardSetting(name).length > 0;
  return type === "schema" ? name === OWN_SCHEMA : type === "event trigger" && hasOwnPrefix(name);
}

function schemasNamed(node: Record<string, unknown>): (string | undefined)[] {
  const qualified = [node.funcname, node.objname, node.names].map((parts) =>
    Array.isArray(parts) ? words(parts).at(-2) : undefined,
  );
  const options = Array.isArray(node.options) ? node.options : [];
  const targets = findAll([option(options, "schema"), option(options, "schemas")], "String").map(({ sval }) => sval);
  return [...qualified, ...targets, unwrap(node, "PublicationObjSpec")?.name];
}

/** Uses of Belay's functions, types, schema and settings among the details of a schema change. */
export function ownReferences(statement: object): Fact[] {
  return [...descendants(statement)].flatMap((node) => {
    const setting = unwrap(node, "VariableSetStmt") ?? unwrap({ VariableSetStmt: node.setstmt }, "VariableSetStmt");
    if (setting) return guardSetting(setting.name ?? "");
    return schemasNamed(node).includes(OWN_SCHEMA) ? [forbidden(`schema ${OWN_SCHEMA}`)] : [];
  });
}
