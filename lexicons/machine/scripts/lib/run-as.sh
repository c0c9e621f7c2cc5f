# run_as USER COMMAND... runs it as that user, or as this one if USER is empty. The user may not see the login's folder.
run_as() (
  who=$1
  shift
  cd / || exit
  [ -n "$who" ] && [ "$who" != "$(id -un)" ] || exec "$@"
  [ "$(id -u)" = 0 ] || refuse "only root can run $1 as $who" 'set `sudo: true`'
  exec runuser -u "$who" -- "$@"
)
