cr=$(printf '\r\357\273\277')
possible_mark=${cr#?}
cr=${cr%"$possible_mark"}
load() {
  open_file
  content='' is_edited=''
  if [ "$seen" != missing ]; then
    content=$(cat -- "$file" && echo .) || refuse "cannot read $path"
    content=${content%.}
    # The shell drops NUL bytes, so the file is only replaced if it holds exactly what is edited.
    seen=$(printf %s "$content" | sha256sum)
    seen=${seen%% *}
  fi
  # A byte-order mark is part of no line, and stays in front.
  case $content in "$possible_mark"*) mark=$possible_mark content=${content#"$possible_mark"} ;; *) mark='' ;; esac
}
holds() { case $whole in *"$nl$1"*) ;; *) return 1 ;; esac; }
# Puts $text into $content, at its $place by the lines in $old. Fails if those are gone.
edit() {
  # Lines to remove may have gone with their file.
  [ "$seen$is_edited" != missing ] || [ -n "$text" ] || return 0
  ending=$nl
  case ${content%%"$nl"*} in *"$cr")
    ending=$cr$nl
    text=$(printf %s "$text" | while IFS= read -r line; do printf '%s\r\n' "$line"; done; echo .)
    text=${text%.}
  esac
  case $content in '' | *"$nl") whole=$nl$content ending='' ;; *) whole=$nl$content$nl ;; esac
  if [ "$place" != instead ] && [ -z "$again" ] && holds "$text"; then
    return 0
  elif [ "$place" = start ]; then
    content=$text$content
  elif [ "$place" = end ]; then
    content=$content$ending$text
  else
    # A last line without an ending may have got one from an earlier edit.
    holds "$old" || old=${old%"$nl"}$cr$nl
    holds "$old" || return
    if [ -n "$topmost" ]; then above=${whole%%"$nl$old"*}; else above=${whole%"$nl$old"*}; fi
    offset=${#above}
    [ -z "$above" ] || above=${above#"$nl"}$nl
    [ "$place" = before ] || offset=$((offset + ${#old}))
    [ "$place" != after ] || above=$above$old
    # Cutting a long prefix off in the shell takes quadratic time.
    below=$(printf %s "$content" | tail -c "+$((offset + 1))" && echo .) || refuse "cannot edit $path"
    content=$above$text${below%.}
  fi
  is_edited=yes
}
save() {
  [ -n "$is_edited" ] || return 0
  stage printf %s "$mark$content"
  commit "$seen"
}

# In the batch form, a run is of edits of one file, which is written once.
next_call() {
  join_run "$nofollow:$path"
  text=$(text && echo .) && old=$(old && echo .) || leave_the_rest
  text=${text%.} old=${old%.}
  edit || leave_the_rest
  pending=$((pending + 1))
}
begin_run() { load; run_path=$path; }
finish_run() { save; }
[ -z "$batch" ] || run_batch

text=$(cat && echo .) && old=$(cat -- "$old" && echo .) || refuse 'the edit arrived incomplete'
text=${text%.} old=${old%.}
[ ${#text} -eq "$LECTERN_SIZE" ] || refuse 'the edit arrived incomplete'
load
edit || refuse "the lines to edit in $path changed after it was read, and it is left as it is" 'plan and apply again'
save
