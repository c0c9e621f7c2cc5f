# Sets $python to the interpreter of $virtualenv, or to the one that the program $executable is or runs under.
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_INPUT=1 PIP_ROOT_USER_ACTION=ignore
python=python3
if [ -n "$virtualenv" ]; then
  python=$virtualenv/bin/python
elif [ -n "$executable" ]; then
  python=$(command -v -- "$executable") || { [ -n "$removing" ] && exit; refuse "the machine has no $executable"; }
  if [ "$(head -c 2 "$python")" = '#!' ]; then
    read -r python <"$python"
    python=${python#??} && python=${python##*env } && python=${python%% *}
  fi
fi
