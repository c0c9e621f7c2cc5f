# The server is told to log nothing, and an error to quote nothing.
sql -v VERBOSITY=terse <<'END'
SET log_statement = none; SET log_min_error_statement = panic; SET log_min_duration_statement = -1;
SET track_activities = off; SET pg_stat_statements.track_utility = off;
\set password `printf %s "$LECTERN_PASSWORD"`
ALTER ROLE :"name" PASSWORD :'password';
END
