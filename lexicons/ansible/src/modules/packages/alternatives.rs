//! `alternatives`.

use super::script::{Script, Way, text};
use crate::Carried;
use crate::modules::Call;
use crate::values::expr::{Expr, Op};

/// `--display` is what Debian's and Red Hat's programs have in common. It fails alike for a group that is missing and
/// one that cannot be read. `own` prints the target's priority, and then the name and path of each link that follows it.
const SHARED: &str = r#"set -f
export LC_ALL=C
shown() {
  update-alternatives --display "$GROUP" 2>/dev/null ||
    case $(update-alternatives --display "$GROUP" 2>&1) in '' | *'no alternatives for'* | *'No such file'*) ;; *) false ;; esac
}
own() {
  shown | awk '/^\// { own = index($0, ENVIRON["TARGET"] " - ") == 1; if (own) print $NF; next }
    own && /^ +(slave|follower) / && $3 != "(null)" { sub(/:$/, "", $2); print $2, $3 }'
}
is_installed() {
  priority=$(own | head -n 1) && [ -n "$priority" ] && [ "${PRIORITY:-$priority}" = "$priority" ] && {
    [ "$FOLLOWERS" = - ] || [ "$(own | sed 1d | sort)" = "$(printf '%s\n' $FOLLOWERS | paste -d' ' - - - | awk 'NF { print $2, $3 }' | sort)" ]
  }
}"#;

const WAYS: [Way; 2] = [
    Way {
        states: "selected|present|auto",
        is_done: r#"is_installed && case $STATE in
  selected) shown | sed 's/^ *//' | grep -qxF "link currently points to $TARGET" ;;
  auto) shown | head -n 1 | grep -qE ' - (auto mode|status is auto\.)$' ;;
esac"#,
        change: r#"if ! is_installed; then
  [ -e "$TARGET" ] || { echo "$TARGET does not exist" >&2; exit 1; }
  link=${LINK:-$(shown | awk '$1 == "link" && $2 == ENVIRON["GROUP"] && $3 == "is" { print $4 }')}
  followers=$(printf '%s\n' ${FOLLOWERS#-} | paste -d' ' - - - | awk 'NF { print "--slave", $0 }')
  update-alternatives --install "${link:?a new alternative needs one}" "$GROUP" "$TARGET" "${PRIORITY:-${priority:-50}}" $followers
fi
case $STATE in
  selected) update-alternatives --set "$GROUP" "$TARGET" ;;
  auto) update-alternatives --auto "$GROUP" ;;
esac"#,
    },
    Way {
        states: "absent",
        is_done: r#"shown >/dev/null && test -z "$(own)""#,
        change: r#"update-alternatives --remove "$GROUP" "$TARGET""#,
    },
];

pub fn alternatives(call: &mut Call) -> Carried<()> {
    let (name, path) =
        (call.needed("name")?, call.take("path").ok_or("`alternatives` has a counterpart only with `path`")?);
    let followers = call.take("subcommands slaves").map_or("-".into(), |all| {
        let column = |key: &str| all.clone().filter("map", [Expr::op(Op::Named("attribute".into()), vec![key.into()])]);
        let words = column("link").filter("zip", [column("name"), column("path")]).filter("flatten", []);
        Expr::choose(all.clone().test("none"), "-".into(), words.filter("join", [" ".into()]))
    });
    let variables = vec![
        ("GROUP", name.clone()),
        ("TARGET", path.clone()),
        ("LINK", text(call, "link", "")),
        ("PRIORITY", text(call, "priority", "")),
        ("FOLLOWERS", followers),
    ];
    Script { shared: SHARED, ways: &WAYS }.add(call, Expr::fill("@:@", [name, path]), variables)
}
