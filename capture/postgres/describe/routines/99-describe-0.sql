-- What classification asks of the catalog. These run as the agent's role, inside its transaction, and only read.
-- The questions and answers are typed in gateway/sql/classify/catalog.ts. belay.describe pins the search path for all
-- that it calls: setting it again in each routine would have Postgres work it out anew each time.

create or replace function belay.describe_answer(question jsonb, search_path name[])
returns jsonb
language plpgsql as $$
begin
  case question ->> 'topic'
    when 'relation' then return belay.describe_family(question, search_path);
    when 'call' then return belay.describe_call(question, search_path);
    when 'object' then return belay.describe_object(question, search_path);
    when 'takes-additions' then
      return to_jsonb(belay.takes_additions((belay.describe_matches(question, search_path))[1],
        array(select jsonb_array_elements_text(question -> 'columnTypes'))));
    when 'exposure' then return belay.describe_exposure(question, search_path);
    when 'routine' then return belay.describe_routines(array[(question ->> 'oid')::oid]);
    when 'means' then return belay.describe_means(question);
    when 'settings' then
      return (
        select coalesce(jsonb_object_agg(name, current_setting(name, true)), '{}')
        from jsonb_array_elements_text(question -> 'names') name where name not like 'belay.%');
    when 'prepared' then
      return to_jsonb(array(select statement from pg_prepared_statements where name = question ->> 'name'));
    when 'cursor' then
      return to_jsonb(array(select statement from pg_cursors where name = question ->> 'name'));
    when 'event-triggers' then
      return to_jsonb(array(
        select jsonb_build_object('tags', evttags, 'routine', evtfoid::int8)
        from pg_event_trigger
        where evtenabled <> 'D' and evtevent <> 'login' and not belay.describe_is_own(evtfoid)
      ));
  end case;
end
$$;

-- Answers each question in turn, with null for one that failed: an error would abort the agent's transaction.
create or replace function belay.describe(request jsonb, search_path name[])
returns jsonb
language plpgsql
set search_path = pg_catalog, pg_temp
set plan_cache_mode = force_generic_plan
set enable_seqscan = off
set enable_hashjoin = off
set enable_mergejoin = off
set jit = off
set quote_all_identifiers = off
set escape_string_warning = off as $$
declare
  question jsonb;
  answer   jsonb;
  answers  jsonb[] := '{}';
begin
  for question in select jsonb_array_elements(request -> 'questions') loop
    answer := null;
    begin
      answer := belay.describe_answer(question, search_path);
      -- Printing a view locks its tables. Rolling the subtransaction back is what lets go of them.
      raise sqlstate 'BLY00';
    exception when others then
      answers := array_append(answers, answer);
    end;
  end loop;
  return to_jsonb(answers);
end
$$;

create or replace function belay.describe_packed(request bytea)
returns bytea
language plpgsql as $$
begin
  return belay.pack(belay.describe(belay.unpack(request), pg_catalog.current_schemas(true)));
end
$$;

-- request: questions, and the answers that they had. See gateway/sql/session/guard.ts.
create or replace function belay.expect_answers(request bytea)
returns void
language plpgsql as $$
declare
  earlier constant jsonb := belay.unpack(request);
begin
  if pg_catalog.jsonb_ne(belay.describe(earlier, pg_catalog.current_schemas(true)), pg_catalog.jsonb_object_field(earlier, 'answers')) then
    raise sqlstate 'BL002' using message = 'belay: the catalog has changed, so the statement is classified again';
  end if;
end
$$;

-- The schemas in which a question's name may be found, in the order of the search.
create or replace function belay.describe_schemas(question jsonb, search_path name[])
returns oid[]
language plpgsql stable as $$
declare
  names   name[] := search_path;
  name    name;
  schema  oid;
  schemas oid[] := '{}';
begin
  if question ? 'schema' then
    names := array[question ->> 'schema'];
  elsif question -> 'path' ? '*' then
    return array(select oid from pg_namespace where not pg_is_other_temp_schema(oid));
  elsif question ? 'path' then
    names := array(select jsonb_array_elements_text(question -> 'path'))::name[] || '{pg_catalog, pg_temp}';
    if '$session' = any(names) then names := names || search_path; end if;
    names := array_replace(names, '$user', current_user);
  end if;
  foreach name in array names loop
    schema := case name when 'pg_temp' then pg_my_temp_schema() when '' then null else to_regnamespace(quote_ident(name)) end;
    continue when schema is null;
    schemas := schemas || schema;
  end loop;
  return schemas;
end
$$;

-- The relations that a question's name may mean.
create or replace function belay.describe_matches(question jsonb, search_path name[])
returns oid[]
language plpgsql stable as $$
declare
  wanted  name := question ->> 'name';
  matches oid[] := '{}';
  schema  oid;
  match   oid;
begin
  foreach schema in array array_remove(belay.describe_schemas(question, search_path), 0::oid) loop
    -- to_regclass sees the newest catalog, as the statement will, even from an older snapshot.
    if has_schema_privilege(schema, 'usage') then
      match := to_regclass(format('%s.%I', schema::regnamespace, wanted));
    else
      match := (select oid from pg_class where relname = wanted and relnamespace = schema);
    end if;
    continue when match is null or match = any(matches);
    if not exists (select from pg_class where oid = match) then
      raise 'relation % is newer than the snapshot', wanted;
    end if;
    matches := matches || match;
    exit when not question ? 'path';
  end loop;
  return matches;
end
$$;
