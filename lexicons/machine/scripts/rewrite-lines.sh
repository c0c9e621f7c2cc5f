# In $edits, "-" starts a line of the file, and each "+" after it one that takes its place. It lists every line with
# such a text, in order, so a file that has gained or lost one is refused. If it starts with "+", those lines are added.
# $section limits this to an INI section: its name in brackets, which are empty for the top. With $tidy, a section that ends up empty goes.
owner='' group='' mode='' cr=$(printf '\r') bom=$(printf '\357\273\277')
listed=$nl$(cat -- "$edits")$nl
exec 3<"$edits"
open_file
[ "$seen" != missing ] || case $listed in *"$nl+"*) ;; *) exit 0 ;; esac
advance() { IFS= read -r next <&3 || next=; }
trim() { bare=${1#"${1%%[![:space:]]*}"} && bare=${bare%"${bare##*[![:space:]]}"}; }
# A last line without an ending gets one only if something follows it.
put() {
  [ -n "$1" ] || return 0
  printf %s "$gap$1" || exit
  case $1 in *"$nl") gap= ;; *) gap=$eol ;; esac
}
# A header, and the comments and blank lines that end a section, are held back.
flush() { put "$header$held"; header='' held=''; }
put_new() { while [ "${next#+}" != "$next" ]; do put "$header"; header=''; put "${next#+}$1"; advance; done; }
leave() {
  if [ -n "$adds" ]; then
    [ "$section$filled" != '[]' ] || flush
    put_new "$eol"
    adds=
  fi
  trim "$held"
  [ -z "$tidy" ] || [ -n "$bare" ] || header=
  flush
}
stale() { complain "the lines to edit in $path changed after it was read" 'apply again; if two resources edit one line, name one in the `depends_on` of the other'; exit 1; }
filter() {
  advance
  gap='' eol='' header='' held='' filled='' adds='' inside='' ending=$nl
  case $next in +*) adds=yes ;; esac
  case $section in '' | '[]') inside=yes ;; esac
  while IFS= read -r line || { ending= && [ -n "$line" ]; }; do
    end=$ending
    case $line in *"$cr") line=${line%?} end=$cr$ending ;; esac
    if [ -z "$eol" ]; then
      eol=${end%"$nl"}$nl
      case $line in "$bom"*) printf %s "$bom" && line=${line#"$bom"} ;; esac
    fi
    bare=.
    [ -z "$section" ] || trim "$line"
    case $bare in '['*']'*)
      [ -z "$inside" ] || leave
      bare=${bare#?}
      trim "${bare%%]*}"
      if [ -n "$bare" ] && [ "[$bare]" = "$section" ]; then inside=yes header=$line$end; else inside= && put "$line$end"; fi
      continue
    esac
    if [ -z "$inside" ]; then
      put "$line$end"
      continue
    fi
    case $listed in *"$nl-$line$nl"*)
      [ "$next" = "-$line" ] || stale
      advance
      case $next in +*) flush && put_new "$end" ;; esac
      continue
    esac
    # A new option goes after a block's last marker, since the block would drop it.
    case $bare in [#\;]' END '*) bare=. ;; esac
    case $bare in '' | [#\;]*) held=$held$line$end ;; *) flush && put "$line$end" && filled=yes ;; esac
  done
  : "${eol:=$nl}"
  [ -n "$inside" ] || [ -z "$adds" ] || header=$section$eol
  leave
  [ -z "$next" ] || stale
}
read_file() { if [ "$seen" = missing ]; then filter </dev/null; else filter <"$file"; fi; }
stage read_file
commit "$seen"
