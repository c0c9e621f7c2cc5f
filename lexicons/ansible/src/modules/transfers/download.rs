//! `get_url`.

use super::{SAME_PATH, destination, placed};
use crate::Carried;
use crate::modules::files::{Attributes, PATH_KINDS, path};
use crate::modules::{Call, Step};
use crate::values::expr::{Expr, NULL};
use crate::values::possible::{TEXT, as_text};

/// Defines `fetch URL` and `is_right FILE`. A `SUM` that is an address names a list of checksums, or a lone one.
const CHECKING: &str = r#"fetch() { if command -v curl >/dev/null; then curl -fsSL -- "$1"; else wget -qO- -- "$1"; fi; }
program=$(echo "${SUM%%:*}" | tr A-Z a-z)sum wanted=${SUM#*:}
case $program in sum | md5sum | sha1sum | sha224sum | sha256sum | sha384sum | sha512sum) ;;
  *) echo "the checksum is not written as ALGORITHM:DIGITS" >&2; exit 126 ;; esac
case $wanted in *://*)
  list=$(fetch "$wanted") || exit 126
  wanted=$(printf '%s\n' "$list" | tr -d '\r' | NAME=$(basename -- "${URL%%[?#]*}") awk '
    NF { lines++; lone = NF == 1 ? $1 : ""; name = $2; sum = $1 }
    $3 == "=" { name = substr($2, 2, length($2) - 2); sum = $4 }
    NF { sub(/^\*/, "", name); sub(/^[.\/]+/, "", name); if (name == ENVIRON["NAME"] && !found) found = sum }
    END { print lines == 1 && lone ? lone : found }')
  test -n "$wanted" || { echo 'the list of checksums has none for the file' >&2; exit 126; } ;;
esac
is_right() { test -z "$SUM" || test "$("$program" <"$1")" = "$(echo "$wanted" | tr A-F a-f | tr -cd 0-9a-z)  -"; }
"#;

const DOWNLOAD: &str = r#"test ! -d "$DEST" || { echo "$DEST is a folder; add the file's name" >&2; exit 1; }
staged=$(mktemp -d "$DEST.XXXXXX")
trap 'rm -rf "$staged"' EXIT
test ! -e "$DEST" || cp -p -- "$DEST" "$staged/file"
fetch "$URL" >"$staged/file"
is_right "$staged/file" || { echo 'the download does not have the checksum' >&2; exit 1; }
mv -f -- "$staged/file" "$DEST""#;

/// The digits of a checksum that `machine.download` can check, or null where there is none.
fn sha256(call: &Call, sum: &Expr) -> Option<Expr> {
    let (possible, is_absent) = (call.possible(sum), |it: &lectern_sdk::Json| it.is_null() || it == "");
    let is_plain = |text: String| {
        text.to_lowercase().starts_with("sha256:") && !text.contains('/') && text.matches(TEXT).count() < 2
    };
    let digits = sum.literal().and_then(|it| it.get("sha256:".len()..).map(|it| it.trim().into()));
    let digits = digits.unwrap_or_else(|| sum.clone().filter("split", [":".into()]).part(1));
    let digits = match possible.iter().any(is_absent) || call.converter.bindings.may_be_missing(sum) {
        true if sum.literal().is_some() => NULL,
        true => Expr::choose(sum.clone().binary("in", Expr::list([NULL, "".into()])), NULL, digits),
        false => digits,
    };
    possible.iter().all(|it| is_absent(it) || is_plain(as_text(it))).then_some(digits)
}

pub fn get_url(call: &mut Call) -> Carried<()> {
    let (url, dest, mut attributes) = (call.needed("url")?, path(call, "dest")?, Attributes::take_for_new(call));
    call.leave("timeout");
    if call.switch("force", false)? {
        call.note("the file is downloaded again only when its `url` or checksum changes, not on each apply");
    }
    if !call.switch("validate_certs", true)? {
        call.note("the server's certificate is checked, despite `validate_certs`");
    }
    let path = destination(call, dest, &url);
    placed(call, [("dest", path.clone()), ("url", url.clone())]);
    let sum = call.take("checksum");
    let digits = match &sum {
        Some(sum) => sha256(call, sum),
        None => Some(call.take("sha256sum").unwrap_or(NULL)),
    };
    match digits {
        Some(digits) => {
            let later = attributes.split_off_symbolic_mode(call);
            let step =
                Step::about("download", "path", path.clone()).fields([("url", Some(url)), ("sha256", Some(digits))]);
            call.add_once(PATH_KINDS, step.fields(attributes.fields()), SAME_PATH)?;
            attributes = later;
        }
        None => {
            let sum = call.or_else(sum.unwrap_or(NULL), "".into());
            if !call.is_always(&sum, |it| !it.contains("://")) {
                call.note("the list of checksums is also fetched while planning");
            }
            let (command, is_done) =
                ([CHECKING, DOWNLOAD].concat(), format!("test -f \"$DEST\" || exit 1\n{CHECKING}is_right \"$DEST\""));
            let variables = Expr::map([("DEST", path.clone()), ("URL", url), ("SUM", sum)]);
            call.add(Step::guarded(path.clone(), command.into(), is_done.into()).field("env", Some(variables)))?;
        }
    }
    call.steps.extend(attributes.step(call, &path, false)?);
    Ok(())
}
