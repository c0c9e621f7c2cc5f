owner='' group='' mode='' private=''
[ "$seen" != missing ] || exit 0
filter() {
  ending=$nl
  while IFS= read -r line || { ending= && [ -n "$line" ]; }; do
    case $nl$old in *"$nl$line$nl"*) ;; *) printf %s "$line$ending" || return ;; esac
  done <"$path"
}
stage filter
commit "$seen"
