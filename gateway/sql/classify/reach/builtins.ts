import type { Routine, Trigger } from "../catalog.ts";
import {
  display,
  forbidden,
  hazard,
  OWN_SCHEMA,
  RELEASES_ADVISORY_LOCKS,
  SESSION,
  WRITE,
  type Call,
  type Fact,
} from "../syntax/facts.ts";
import { readSetConfig } from "../syntax/settings.ts";

/** Matches any of the space-separated patterns, whole. */
const anyOf = (patterns: string): RegExp => new RegExp(`^(?:${patterns.trim().split(/\s+/).join("|")})$`);

/** The volatile built-ins of Postgres 15 to 18 that only look. */
const LOOKS = anyOf(`
  random random_normal array_sample array_shuffle gen_random_uuid uuidv[47] clock_timestamp timeofday
  currval lastval pg_sequence_last_value pg_get_sequence_data pg_sleep(_for|_until)? current_query currtid2
  bernoulli system amvalidate lo_(open|close|get|lseek|lseek64|tell|tell64) loread cursor_to_xmlschema
  pg_(database|indexes|relation|table|tablespace|total_relation)_size pg_partition_(ancestors|tree)
  pg_(database_)?collation_actual_version pg_(safe_snapshot_)?blocking_pids pg_isolation_test_session_is_blocked
  pg_lock_status pg_prepared_xact pg_xact_status txid_status pg_xact_commit_timestamp(_origin)? pg_last_committed_xact
  pg_control_(checkpoint|init|recovery|system) pg_current_logfile pg_current_wal_(flush_|insert_)?lsn
  pg_is_in_recovery pg_is_wal_replay_paused pg_last_wal_(receive|replay)_lsn pg_last_xact_replay_timestamp
  pg_available_wal_summaries pg_wal_summary_contents pg_jit_available pg_notification_queue_usage
  pg_get_(aios|backend_memory_contexts|loaded_modules|multixact_members|shmem_allocations(_numa)?|wait_events)
  pg_get_wal_(replay_pause_state|resource_managers|summarizer_state) pg_stat_get_\\w+ pg_stat_have_stats
  pg_hba_file_rules pg_ident_file_mappings pg_show_all_file_settings pg_show_replication_origin_status
  pg_replication_origin_(progress|session_is_setup|session_progress) pg_logical_slot_peek_(binary_)?changes
  pg_ls_\\w+ pg_read_(binary_)?file(_old)? pg_stat_file ts_rewrite
  RI_FKey_\\w+ unique_key_recheck suppress_redundant_updates_trigger tsvector_update_trigger(_column)?
`);

/** Those that change only the session, or do an index's housekeeping. */
const KEEPS_HOUSE = anyOf(`
  pg_notify pg_(try_)?advisory_\\w+ setseed pg_export_snapshot pg_stat_clear_snapshot pg_stat_force_next_flush
  brin_(summarize_new_values|summarize_range|desummarize_range) gin_clean_pending_list
`);

const WRITES_LARGE_OBJECT = anyOf("lo_(creat|create|from_bytea|import|put|truncate|truncate64|unlink) lowrite");

/** They take a relation by value, which may be a view over anything. */
const READS_UNSEEN = anyOf("(table|schema|database)_to_xml(_and_xmlschema)? connectby xpath_table");

const HARMLESS_EXTENSIONS = anyOf(`
  pgcrypto uuid-ossp citext hstore pg_trgm ltree vector postgis(_raster|_sfcgal)? moddatetime tablefunc
  btree_gin btree_gist bloom cube earthdistance fuzzystrmatch intarray intagg isn seg unaccent dict_int dict_xsyn
  insert_username autoinc tcn sslinfo tsm_system_rows tsm_system_time pg_uuidv7
  pg_buffercache pg_freespacemap pg_prewarm pgrowlocks pgstattuple pageinspect amcheck pg_stat_statements
`);

/** The few functions of those extensions that do change something. */
const HARMFUL = anyOf("pg_stat_statements_reset pg_buffercache_evict\\w* autoprewarm_\\w+");

/** For each function that runs SQL text, the arguments that hold it. */
const QUERY_ARGUMENTS: [RegExp, (count: number) => number[]][] = [
  [anyOf("query_to_xml(schema|_and_xmlschema)? ts_stat crosstab[234]"), () => [0]],
  [anyOf("crosstab"), (count) => (count === 1 ? [0] : [0, 1])],
  [anyOf("ts_rewrite"), (count) => (count === 3 ? [] : [1])],
];

/** The built-ins with an outside effect that every role may call, other than `setval`. */
export const OPEN_TO_ALL = /\bpg_((terminate|cancel)_backend|logical_emit_message)\b/i;

export const MOVES_SEQUENCE = "setval moves a sequence, which ROLLBACK does not take back";

export const takesQuery = (name: string): boolean => QUERY_ARGUMENTS.some(([pattern]) => pattern.test(name));

export const dependsOnArguments = (name: string): boolean =>
  /^(set_config|nextval|setval)$/.test(name) || READS_UNSEEN.test(name) || takesQuery(name);

export const isHarmlessExtension = ({ extension, name }: Routine): boolean =>
  HARMLESS_EXTENSIONS.test(extension ?? "") && !HARMFUL.test(name);

/** The SQL that a call is handed, with null for what is not known. Undefined for a function that takes none. */
export function queryArguments({ name, aliasOf, source, language }: Routine, texts: Call["templates"]) {
  // A user can declare crosstab again under any name, to give it another result type.
  const known = aliasOf ?? (language === "c" && source.startsWith("crosstab") ? "crosstab" : name);
  const positions = QUERY_ARGUMENTS.find(([pattern]) => pattern.test(known))?.[1](texts?.length ?? 0);
  return positions?.map((position) => texts?.[position] ?? null);
}

const namesOwn = (name: string | null): boolean =>
  new RegExp(`^\\s*"?${OWN_SCHEMA}"?\\s*(\\.|$)`, "i").test(name ?? "");

function judgeBuiltin(name: string, texts: Call["texts"]): Fact[] {
  if (LOOKS.test(name)) return [];
  if (name === "pg_advisory_unlock_all") return [SESSION, ...RELEASES_ADVISORY_LOCKS];
  if (KEEPS_HOUSE.test(name)) return [SESSION];
  if (name === "set_config") return readSetConfig(texts);
  if (name === "cursor_to_xml") return [WRITE];
  if (WRITES_LARGE_OBJECT.test(name))
    return [hazard("uncaptured", `${name} changes a large object, of which no image is kept`)];
  const sequence = texts?.[0] ?? "";
  const own = sequence.includes(".") && namesOwn(sequence) ? [forbidden(`sequence ${sequence}`)] : [];
  if (name === "nextval") return [WRITE, ...own];
  // Without its arguments, it was not called by name from any text: a default has it, or it has another name.
  if (name === "setval")
    return texts ? [{ is: "sets-sequence", name: sequence || null }, ...own] : [hazard("outside", MOVES_SEQUENCE)];
  return [hazard("outside", `${name} acts on the server, beyond the reach of ROLLBACK`)];
}

/** What a built-in or a C function does, going by its name, its extension and its volatility. */
export function judgeCompiled(routine: Routine, texts: Call["texts"]): Fact[] {
  const { name, builtin, volatile, aliasOf, language, extension } = routine;
  if (READS_UNSEEN.test(name))
    return name.startsWith("database") || texts?.some(namesOwn)
      ? [hazard("forbidden", `${name} would read Belay's records, which no run may read`)]
      : [
          {
            is: "run-time-sql",
            reason: `${name} reads relations that are known only at run time`,
            unknown: name.includes("_to_xml") ? "reads" : undefined,
          },
        ];
  if (aliasOf) return judgeBuiltin(aliasOf, undefined);
  if (!volatile || (!builtin && language === "internal") || isHarmlessExtension(routine)) return [];
  if (builtin) return judgeBuiltin(name, texts);
  if (extension === "lo") return judgeBuiltin("lo_unlink", undefined);
  if (extension === "dblink")
    return [hazard("outside", `${name} acts through another connection, which commits by itself`)];
  return [hazard("outside", `function ${display(routine)} is compiled code, which can reach outside the database`)];
}

/** The columns that a trigger function in C can set. */
export function columnsSetByCompiled({ name, builtin, extension }: Routine, trigger: Trigger): string[] | "all" {
  if (builtin && name === "suppress_redundant_updates_trigger") return [];
  const setsFirstArgument = builtin
    ? name.startsWith("tsvector_update_trigger")
    : /^(moddatetime|insert_username)$/.test(extension ?? "");
  return setsFirstArgument ? trigger.arguments.slice(0, 1) : "all";
}
