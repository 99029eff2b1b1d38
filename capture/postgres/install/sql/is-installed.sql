select to_regnamespace('belay') is not null as "hasSchema",
       exists (select from pg_class where relname = 'installation' and relnamespace = to_regnamespace('belay')) as installed
