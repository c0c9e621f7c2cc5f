if [ -n "$virtualenv" ] && [ ! -e "$virtualenv/bin/pip" ]; then
  for package in "$virtualenv"/lib/python*/site-packages/*.dist-info; do
    case ${package##*/} in pip-[0-9]* | setuptools-[0-9]* | \**) ;;
      *) fail "$virtualenv has packages but no pip; add it with \`$python -m ensurepip --default-pip\`" ;;
    esac
  done
  echo null
  exit
fi
run_as "$LECTERN_USER" "$python" -EBc "$LECTERN_PROGRAM" "$LECTERN_REQUIREMENTS" "$no_deps" "$@"
