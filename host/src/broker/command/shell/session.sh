# shellcheck shell=sh disable=SC2154,SC2030,SC2031
# The machine's half of a session. The host sets _lmark, then sends jobs that call these functions.
# Names start with _l to stay clear of the environment. Only builtins run for each command, apart
# from `cat` when there is output.

case $(command -v printf) in */*)
  echo 'its sh has no built-in printf, so secrets would show in arguments' >&2
  exit 1
esac

_ldir=
for _lbase in "${TMPDIR:-/tmp}" /tmp /dev/shm /var/tmp "$HOME"; do
  _ldir=$(mktemp -d "$_lbase/.lectern.XXXXXXXX" 2>/dev/null) || continue
  echo 2>/dev/null >"$_ldir/probe" && mkfifo "$_ldir/lock" && break
  rm -rf "$_ldir"
  _ldir=
done
if [ -z "$_ldir" ]; then
  echo 'it has no writable temporary directory' >&2
  exit 1
fi

# When the host goes, running commands finish and no more start.
trap 'true >"$_ldir/end"; wait; rm -rf "$_ldir"' EXIT
trap 'exit 1' HUP TERM
trap : PIPE

# A FIFO with one line in it is the lock on standard output.
exec 8<>"$_ldir/lock"
echo >&8

# JOB WORD
_lsay() {
  read -r _ltoken <&8
  printf '\n%s say %s %s\n' "$_lmark" "$1" "$2"
  echo >&8
}

# Sent while work is being stopped. A process that is suspended would never act on a signal or report its end.
_lping() {
  kill -s CONT 0 2>/dev/null
  _lsay 0 here
}

# A command may have emptied the temporary directory.
_lprepare() {
  # shellcheck disable=SC3067
  [ -O "$_ldir" ] || mkdir -m 700 "$_ldir" || exit 1
}

# JOB FILE SIZE. The host sends the bytes between `ready` and `stored` and nothing else, so neither
# the shell's read-ahead nor head's can take too much. Leftover bytes must never be read as commands.
_lreceive() {
  _lprepare
  _lsay "$1" ready
  head -c "$3" >>"$_ldir/$2" || exit 1
  _lsay "$1" stored
}

# Sets _lsudo to the words that make a command root. Asking first keeps sudo's own failure from
# passing for a command's exit code.
_lelevate() {
  [ -z "$_lroot" ] || return 0
  if ! command -v sudo >/dev/null && [ "$(id -u)" = 0 ]; then
    _lroot=yes _lsudo=
  elif [ -n "$_lpassword" ]; then
    if _lwhy=$(export LC_ALL=C; _lfile=$_ldir/first _lsudo=sudo; _lasroot /dev/null true 2>&1 </dev/null 8>&-); then
      _lroot=yes _lsudo='sudo -n --'
    else
      printf '%s\n' "$_lwhy" >"$_ldir/refused"
    fi
  elif _lwhy=$(sudo -n true 2>&1 </dev/null); then
    _lroot=yes _lsudo='sudo -n --'
  fi
}

# INPUT WORD... Becomes the command, as root. A password reaches sudo through a pipe of its own, which is swapped for
# the command's input whether or not sudo has read it. With -k, no other command can use sudo on the strength of it.
_lasroot() {
  _linput=$1
  shift
  # shellcheck disable=SC2086
  if [ -z "$_lpassword" ] || [ -z "$_lsudo" ]; then exec $_lsudo "$@"; fi
  true >"$_lfile.asked"
  # More attempts could lock the account.
  if [ -e "$_ldir/refused" ]; then cat "$_ldir/refused" >&2; exit 1; fi
  mkfifo -m 600 "$_lfile.pipe" || exit 1
  # shellcheck disable=SC2094
  exec 7<>"$_lfile.pipe" 6<"$_lfile.pipe"
  rm -f "$_lfile.pipe"
  printf '%s\n' "$_lpassword" >&7
  # shellcheck disable=SC2016
  exec sudo -k -S -p '' -- sh -c 'exec <"$2" && true >"$1" && shift 2 && exec "$@"' sh "$_lfile.root" "$_linput" "$@" \
    <&6 6<&- 7>&-
}

# Begins one command for the job's next steps; fails if any of them might have to be left out.
_lgather() {
  _lfile=$_ldir/$_ljob.from$_lstep
  [ -z "$_lfailed" ] && [ ! -e "$_ldir/end" ] && [ ! -e "$_ldir/$_ljob.halted" ]
}

# STATUS STEPS. Reports how many of the steps that command made. Unless it ended well, the others are in doubt.
_lcount() {
  read -r _lmade <"$_lfile.count"
  case $_lmade in '' | 0?* | ????* | *[!0-9]*) _lmade=0; set -- 1 "$2" ;; esac
  [ "$_lmade" -le "$2" ] || { _lmade=0; set -- 1 "$2"; }
  [ "$1" = 0 ] || _ldoubted=$((_lstep + $2))
  _lcompare_groups
  _lsay "$_ljob" "made=$_lmade"
}

# RESOURCE LEADER... Begins the job's next step; fails if that must not run, as after a failure of any of these.
_lbegin() {
  _lstep=$((_lstep + 1)) _lresource=$1
  [ "$_lmade" = 0 ] || { _lmade=$((_lmade - 1)); return 1; }
  [ "$_lstep" -gt "$_ldoubted" ] || { _lend doubted 0; return 1; }
  _lfile=$_ldir/$_ljob.$_lstep
  echo "$1" >>"$_ldir/$_ljob.now"
  [ ! -e "$_ldir/end" ] || exit 1
  for _lawaited do
    case " $_lfailed " in *" $_lawaited "*) _lend skipped 0; return 1; esac
  done
  [ ! -e "$_ldir/$_ljob.stop$1" ] || { _lend stopped 0; return 1; }
}

# A login keeps the groups that it began with. Says once if a new one would have others.
_lcompare_groups() {
  # shellcheck disable=SC3013
  [ ! "$_ldir/probe" -nt /etc/group ] || [ ! "$_ldir/probe" -nt /etc/passwd ] || return 0
  [ ! -e "$_ldir/outdated" ] || return 0
  echo >"$_ldir/probe"
  _lnow=$(id -G -- "$(id -un)" 2>/dev/null) || return 0
  [ "$(id -G | tr ' ' '\n' | sort -u)" != "$(echo "$_lnow" | tr ' ' '\n' | sort -u)" ] || return 0
  true >"$_ldir/outdated"
  _lsay "$_ljob" outdated
}

# STATUS SUCCESSES, where a read has no successes to name.
_lend() {
  if [ -e "$_lfile.nodir" ]; then set -- nodir "$2"; fi
  if [ "$1" = 1 ] && [ -e "$_lfile.asked" ] && [ ! -e "$_lfile.root" ]; then
    [ -e "$_ldir/refused" ] || cat "$_lfile.err" >"$_ldir/refused"
    set -- nosudo "$2"
  fi
  [ -z "$2" ] || _lcompare_groups
  [ -z "$2" ] || case " $2 " in *" $1 "*) ;; *) _lfailed="$_lfailed $_lresource" ;; esac
  _lreport "$1"
}

# STATUS
_lreport() {
  echo - >>"$_ldir/$_ljob.now"
  read -r _ltoken <&8
  printf '\n%s out %s\n' "$_lmark" "$_ljob"
  [ ! -s "$_lfile.out" ] || cat "$_lfile.out" || set -- unreadable
  printf '\n%s err\n' "$_lmark"
  [ ! -s "$_lfile.err" ] || cat "$_lfile.err"
  printf '\n%s end %s\n' "$_lmark" "$1"
  echo >&8
}

# Prints each process and its parent.
_lprocesses() {
  [ -e /proc/self/stat ] || { ps -A -o pid= -o ppid=; return; }
  for _lstat in /proc/[0-9]*/stat; do
    read -r _lline <"$_lstat" || continue
    _lrest=${_lline##*) }
    _lrest=${_lrest#* }
    echo "${_lline%% *} ${_lrest%% *}"
  done 2>/dev/null
}

# JOB PID RESOURCE SIGNAL. Keeps a resource's steps from starting, and signals the one that is running.
_lhalt() {
  [ -e "$_ldir/$1.open" ] || return 0
  true >"$_ldir/$1.halted"
  true >"$_ldir/$1.stop$3"
  _lnow=$(tail -n 1 "$_ldir/$1.now" 2>/dev/null)
  [ "$_lnow" = "$3" ] || return 0
  _ltable=$(_lprocesses) _llevel=$2 _ldepth=0 _lvictims=
  while [ -n "$_llevel" ]; do
    # The job's own two shells are spared, to report the end.
    [ "$_ldepth" -lt 2 ] || _lvictims="$_lvictims $_llevel"
    _ldepth=$((_ldepth + 1))
    _llevel=$(echo "$_ltable" | while read -r _lpid _lparent; do
      case " $_llevel " in (*" $_lparent "*) printf '%s ' "$_lpid" ;; esac
    done)
  done
  # shellcheck disable=SC2086,SC2016
  [ -z "$_lvictims" ] || (_lfile=$_ldir/$1.halt; _lasroot /dev/null sh -c 'kill -s "$0" "$@"' "$4" $_lvictims) \
    </dev/null >/dev/null 2>&1
}

# One that came from the environment would be passed on to commands.
unset _lpassword
_lpassword='' _lroot='' _lsudo='' _lfailed='' _lstep=0 _lmade=0 _ldoubted=0
_lsay 0 hello
