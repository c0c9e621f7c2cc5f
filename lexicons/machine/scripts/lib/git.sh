export GIT_TERMINAL_PROMPT=0 GIT_OPTIONAL_LOCKS=0 GIT_SSH_COMMAND="${GIT_SSH_COMMAND:-ssh -o BatchMode=yes}"
# Runs git as the declared user. Each argument travels in a variable of its own, never as shell text.
git_as_user() (
  count=0 words=
  for word do
    count=$((count + 1))
    export "LECTERN_WORD_$count=$word"
    words="$words \"\$LECTERN_WORD_$count\""
  done
  if [ -z "$LECTERN_USER" ]; then git "$@"; else as_user "$LECTERN_USER" "git $words"; fi </dev/null
)
in_checkout() { git_as_user -C "$path" -c core.fsmonitor= -c advice.detachedHead=false "$@"; }
# Prints which of edits, commits and files exist only here.
own_work() {
  found=$(in_checkout status --porcelain --untracked-files=no) || return
  [ -z "$found" ] || echo edits
  found=$(in_checkout ls-files --others --directory) || return
  [ -z "$found" ] || echo files
  in_checkout rev-parse -q --verify HEAD >/dev/null || return 0
  found=$(in_checkout rev-list -n 1 HEAD --not --remotes --tags --glob='refs/lectern/*') || return
  [ -z "$found" ] || echo commits
  found=$(in_checkout rev-list -n 1 --branches --glob='refs/stas[h]' --not --remotes --tags --glob='refs/lectern/*') || return
  [ -z "$found" ] || echo branches
}
