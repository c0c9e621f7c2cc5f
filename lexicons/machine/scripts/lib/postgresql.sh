# Runs the SQL on its input. The database is named in a variable, since an argument could also name a host.
has psql || refuse 'the machine has no psql' 'install PostgreSQL with a `package`, and depend on that'
export PGHOST="$LECTERN_SOCKET" PGPORT="$port" PGDATABASE="${database:-postgres}" PGCLIENTENCODING=UTF8 LC_ALL=C
export PGOPTIONS='-c search_path=pg_catalog' PGCONNECT_TIMEOUT=30
sql() { run_as "${LECTERN_RUN_AS:-postgres}" psql -XqAtw -v ON_ERROR_STOP=1 -v name="$name" "$@"; }
