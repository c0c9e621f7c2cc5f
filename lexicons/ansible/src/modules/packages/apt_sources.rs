//! Where apt's packages come from, and the keys that sign them.

use lectern_sdk::Json;

use super::script::{Script, Way, drop_unused, either, text, uses_any};
use crate::Carried;
use crate::modules::{Call, Step};
use crate::values::expr::Expr;
use crate::values::possible::{TEXT, as_text};

/// A file name for what is at a URL, as Ansible makes one for a repository.
fn label(url: &str) -> String {
    let words = url.split("://").last().unwrap_or(url).split(|c: char| !c.is_ascii_alphanumeric());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

/// The kinds look only in their own file, where Ansible removes a key or a source wherever it is.
fn may_remove(call: &Call) -> bool {
    call.given("state").any(|state| call.possible(state).iter().any(|it| !it.is_null() && it != "present"))
}

pub fn key(call: &mut Call) -> Carried<()> {
    if call.is_triggered || may_remove(call) || !uses_any(call, "url") || uses_any(call, "keyserver data file") {
        return key_command(call);
    }
    let url = call.given("url").next().cloned().ok_or("`url` is missing")?;
    let (field, identity) = match (call.given("keyring").next(), url.literal()) {
        (Some(keyring), _) => ("keyring", keyring.clone()),
        (None, Some(url)) => ("name", label(&url).into()),
        (None, None) => ("name", url.filter("regex_replace", ["^.*://|[^A-Za-z0-9]".into(), "".into()])),
    };
    if call.holder("apt_key", &identity, &true.into()).is_some() {
        return key_command(call);
    } else if field == "name" {
        call.note("the key gets a file of its own in /etc/apt/trusted.gpg.d, which the first apply writes");
    }
    drop_unused(call, "keyserver data file");
    call.ignore("keyring");
    let step = call.pass(Step::about("apt_key", field, identity), "url fingerprint/id");
    let step = step.field("state", call.state("present absent")?);
    call.add(step)
}

/// `apt-key` itself would make a missing keyring, so the guard reads them with gpg. An expired key is fetched again.
const KEYS: &str = r#"show() (
  home=$(mktemp -d) && trap 'rm -rf "$home"' EXIT &&
    gpg -q --homedir "$home" --batch --with-colons --with-fingerprint --with-fingerprint
)
offered() {
  if [ -n "$KEY_FILE" ]; then cat -- "$KEY_FILE"; elif [ -n "$URL" ]; then curl -fsSL -- "$URL"; else printf '%s\n' "$DATA"; fi
}
load() {
  ID=$(printf %s "${ID:-$(offered | show | awk -F: '$1 == "pub" { print $5; exit }')}" | tr a-fx A-FX | tr -d ' ')
  ID=${ID#0X}
  echo "$ID" | grep -qxE '[0-9A-F]{8}|[0-9A-F]{16,}' || { echo "no key's id was given or found" >&2; false; }
}
held() {
  if [ -n "$KEYRING" ]; then set -- "$KEYRING"; else set -- /etc/apt/trusted.gpg /etc/apt/trusted.gpg.d/*.gpg /etc/apt/trusted.gpg.d/*.asc; fi
  for file; do
    [ -s "$file" ] || continue
    keys=$(show <"$file") || return
    echo "$keys" | awk -F: -v id="$ID" '/^(pub|sub)/ { state = $2 == "e" ? "expired" : "valid" } $1 == "fpr" && $10 ~ id "$" { print state }'
  done
}"#;

const KEY_WAYS: [Way; 2] = [
    Way {
        states: "present",
        is_done: r#"load && found=$(held) && echo "$found" | grep -q valid"#,
        change: r#"load
set -- ${KEYRING:+--keyring "$KEYRING"}
if [ -n "$KEYSERVER" ]; then
  apt-key "$@" adv --no-tty --keyserver "$KEYSERVER" ${http_proxy:+--keyserver-options "http-proxy=$http_proxy"} --recv "$ID"
else
  offered | apt-key "$@" add -
fi"#,
    },
    Way {
        states: "absent",
        is_done: r#"load && found=$(held) && test -z "$found""#,
        change: "load\napt-key ${KEYRING:+--keyring \"$KEYRING\"} del \"$ID\"",
    },
];

fn key_command(call: &mut Call) -> Carried<()> {
    let fields = [
        ("ID", "id"),
        ("URL", "url"),
        ("KEY_FILE", "file"),
        ("DATA", "data"),
        ("KEYSERVER", "keyserver"),
        ("KEYRING", "keyring"),
    ];
    let variables = fields.map(|(variable, name)| (variable, text(call, name, "")));
    let given = variables[..4].iter().map(|(_, value)| value).find(|it| **it != "".into());
    let identity = given.cloned().ok_or("it needs `id`, `url`, `file` or `data`")?;
    Script { shared: KEYS, ways: &KEY_WAYS }.add(call, identity, variables.into())
}

/// `load` sets the source's `line` and the `name` of its file, as Ansible does. `rewrite` passes each file that has
/// the line through an awk program. If the index cannot be refreshed, `finish` puts the files back.
const SOURCES: &str = r#"export LC_ALL=C
load() {
  case $REPO in
    ppa:*)
      owner=${REPO#ppa:} archive=ppa
      case $owner in */*) archive=${owner#*/} owner=${owner%%/*} ;; esac
      suite=${CODENAME:-$(. /etc/os-release && echo "$VERSION_CODENAME")}
      line="deb https://ppa.launchpadcontent.net/$owner/$archive/ubuntu $suite main" name=${REPO}_$suite ;;
    *)
      line=$(printf '%s\n' "$REPO" | sed 's/#.*//' | awk 'NF { $1 = $1; print }')
      name=$(printf '%s\n' "$line" | sed -E 's/\[[^]]+\]//g; s#[a-zA-Z0-9_]+://##g' | awk '{ sub(/^[^@]*@/, "", $2); print $2 }') ;;
  esac
  name=${FILENAME:-$(printf '%s\n' "$name" | sed -E 's/[^a-zA-Z0-9]+/_/g; s/^_|_$//g')}
  export line
  [ "$(printf '%s\n' "$line" | wc -l)" = 1 ] && case $line in 'deb '* | 'deb-src '*) ;; *) false ;; esac ||
    { echo 'this is neither a line that starts with deb, nor a PPA' >&2; false; }
}
each='{ s = $0; off = sub(/^[ \t]*#/, "", s); sub(/#.*/, "", s); gsub(/[ \t\r]+/, " ", s); gsub(/^ | $/, "", s); own = s == ENVIRON["line"] }'
sources() { for file in /etc/apt/sources.list /etc/apt/sources.list.d/*.list; do [ ! -f "$file" ] || "$@" "$file" || return; done; }
active() { sources awk "$each own && !off"; }
begin() { saved=$(mktemp -d) && trap 'rm -rf "$saved"' EXIT; }
rewrite() {
  [ -n "$(awk "$each own" "$2")" ] || return 0
  cp -p "$2" "$saved/${2##*/}" && echo "$2" >>"$saved/changed" && awk "$each $1" "$saved/${2##*/}" >"$2" && { [ -s "$2" ] || rm "$2"; }
}
finish() {
  [ -z "$REFRESH" ] || apt-get -q update -o APT::Update::Error-Mode=any || {
    while read -r file; do
      if [ -e "$saved/${file##*/}" ]; then cp -p "$saved/${file##*/}" "$file"; else rm -f "$file"; fi
    done <"$saved/changed"
    exit 1
  }
}"#;

const SOURCE_WAYS: [Way; 2] = [
    Way {
        states: "present",
        is_done: r#"load && found=$(active) && test -n "$found""#,
        change: r#"load
begin
case $REPO in ppa:*)
  url=https://api.launchpad.net/1.0/~$owner/+archive/$archive
  if command -v curl >/dev/null; then about=$(curl -fsSL -H 'Accept: application/json' "$url")
  else about=$(wget -nv -O - --header 'Accept: application/json' "$url"); fi
  key=$(printf '%s\n' "$about" | sed -n 's/.*[^\\]"signing_key_fingerprint": *"\([0-9A-F]\{40,\}\)".*/\1/p')
  [ -n "$key" ] || { echo "Launchpad names no key for $REPO" >&2; exit 1; }
  [ -n "$(apt-key export "$key" 2>/dev/null)" ] || apt-key adv --no-tty --keyserver hkp://keyserver.ubuntu.com:80 --recv-keys "$key" ;;
esac
sources rewrite 'own { sub(/^[ \t]*#[ \t]*/, "") } 1'
if [ -z "$(active)" ]; then
  case $name in */*) file=$name.list ;; *) file=/etc/apt/sources.list.d/$name.list ;; esac
  echo "$file" >>"$saved/changed"
  if [ -e "$file" ]; then cp -p "$file" "$saved/"; else install -m "$MODE" /dev/null "$file"; fi
  [ -z "$(tail -c 1 "$file")" ] || echo >>"$file"
  printf '%s\n' "$line" >>"$file"
fi
finish"#,
    },
    Way {
        states: "absent",
        is_done: r#"load && found=$(active) && test -z "$found""#,
        change: "load\nbegin\nsources rewrite '!own || off'\nfinish",
    },
];

fn source_command(call: &mut Call, line: Expr) -> Carried<()> {
    let mode = call.mode("mode").map_or("0644".into(), |it| call.or_else(it, "0644".into()));
    let variables = vec![
        ("REPO", line.clone()),
        ("FILENAME", text(call, "filename", "")),
        ("CODENAME", text(call, "codename", "")),
        ("MODE", mode),
        ("REFRESH", either(call, "update_cache update-cache", true, "yes", "")),
    ];
    Script { shared: SOURCES, ways: &SOURCE_WAYS }.add(call, line, variables)
}

/// The name of the file that Ansible puts a line in, if that can be told now.
fn file_of(call: &Call, line: &Expr) -> Option<Expr> {
    let url = |line: &Json| as_text(line).split(' ').find(|word| word.contains(":/")).map(String::from);
    let urls: Vec<_> = call.possible(line).iter().map(url).collect();
    let only = urls.first()?.as_ref().filter(|url| !url.contains(TEXT) && urls.iter().all(|it| *it == urls[0]))?;
    Some(label(only.rsplit('@').next()?).into())
}

/// The line goes to the file that Ansible chooses, so that a machine that Ansible has set up does not get it twice.
pub fn repository(call: &mut Call) -> Carried<()> {
    let line = call.needed("repo")?;
    call.ignore("install_python_apt update_cache_retries update_cache_retry_max_delay");
    if call.given("validate_certs").next().is_some() && !call.switch("validate_certs", true)? {
        call.note("certificates are checked, despite `validate_certs`");
    }
    let name = call.given("filename").next().cloned().or_else(|| file_of(call, &line));
    let is_plain = !call.is_triggered && !may_remove(call) && call.is_always(&line, |it| it.starts_with("deb"));
    let is_repeated = call.holder("line", &line, &true.into()).is_some();
    let Some(name) = name.filter(|_| is_plain && !is_repeated) else { return source_command(call, line) };
    // Only a PPA has a use for `codename`.
    call.ignore("filename codename");
    let (path, state) = (Expr::fill("/etc/apt/sources.list.d/@.list", [name]), call.state("present absent")?);
    let (updates, mode) = (call.switch("update_cache update-cache", true)?, call.mode("mode"));
    if mode.is_some_and(|mode| mode != "0644".into()) {
        call.note("the argument `mode` is not carried over");
    }
    let step = Step { identity: Some(line.clone()), ..Step::new("line") };
    call.add(step.fields([("path", Some(path.clone())), ("line", Some(line)), ("state", state)]))?;
    // The stamp of apt's cache moves with each refresh.
    let is_fresh = Expr::fill("! test @ -nt /var/lib/apt/lists/partial", [path.clone().quoted()]);
    let refresh = Step::guarded(path, "apt-get update && touch /var/lib/apt/lists/partial".into(), is_fresh);
    call.steps.extend(updates.then_some(Step { is_preparation: true, ..refresh }));
    Ok(())
}

/// The name that Ansible gives a source's files.
fn slug(name: Expr) -> Expr {
    let rules = [(r"[_\s]+", "-"), ("[^a-z0-9-]+", "")];
    let Some(name) = name.literal() else {
        let replace = |name: Expr, (from, to): (&str, &str)| name.filter("regex_replace", [from.into(), to.into()]);
        return rules.into_iter().fold(name.filter("lower", []), replace);
    };
    let replace = |name: String, (from, to)| match regex_lite::Regex::new(from) {
        Ok(pattern) => pattern.replace_all(&name, to).into_owned(),
        Err(_) => name,
    };
    rules.into_iter().fold(name.to_lowercase(), replace).into()
}

pub fn deb822_repository(call: &mut Call) -> Carried<()> {
    let step = Step::about("apt_repository", "name", slug(call.needed("name")?));
    let mut step = call.pass(step, "uris suites components architectures types");
    if let Some(mut key) = call.take("signed_by") {
        if call.is_always(&key, |it| it.starts_with("http")) {
            let keyring = Expr::fill("/etc/apt/keyrings/@.asc", [step.with[0].1.clone()]);
            call.add(Step::about("apt_key", "keyring", keyring.clone()).field("url", Some(key)))?;
            key = keyring;
        }
        let field = match () {
            () if call.is_always(&key, |it| it.starts_with('/')) => "signed_by",
            () if call.is_always(&key, |it| it.contains("BEGIN PGP")) => "key",
            () => {
                return Err("`signed_by` has a counterpart only for a path, a URL or a key".into());
            }
        };
        step = step.field(field, Some(key));
    }
    call.note("the first apply rewrites the `.sources` file in Lectern's layout");
    let step = call.pass_flags(step, "trusted").field("state", call.state("present absent")?);
    call.add(step)
}
