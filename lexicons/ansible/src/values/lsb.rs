//! The fields of `ansible_lsb`, which a machine has only with `lsb_release` or `/etc/lsb-release`.

use super::expr::Expr;
use super::possible::TEXT;
use crate::walk::{Context, Converter};

/// Prints a line with the name and the value of each field.
const LSB: &str = r#"found=$(LC_ALL=C lsb_release -a 2>/dev/null) || found=
found=$(printf '%s\n' "$found" | sed -n 's/^Distributor ID:/id /p; s/^Description:/description /p; s/^Release:/release /p')
[ -n "$found" ] || [ ! -e /etc/lsb-release ] ||
  found=$(sed -n 's/^DISTRIB_ID=/id /p; s/^DISTRIB_DESCRIPTION=/description /p; s/^DISTRIB_RELEASE=/release /p' /etc/lsb-release)
printf '%s\n' "$found" | sed "s/ [[:space:]\"']*/ /; s/[[:space:]\"']*\$//" | sed 's/[\\"]/\\&/g' | awk '
NF { value[$1] = substr($0, length($1) + 2) }
$1 == "release" { major = value[$1]; sub(/\..*/, "", major); value["major_release"] = major }
END { printf "{"; for (name in value) printf "%s\"%s\": \"%s\"", (n++ ? ", " : ""), name, value[name]; print "}" }'"#;

impl Converter {
    /// `codename` is not among them, since `machine.facts` has it.
    pub(super) fn lsb_field(&mut self, cx: &Context, field: &str) -> Option<Expr> {
        if !crate::is_among(field, "id description release major_release") {
            return None;
        }
        let all = self.gathered(cx, "lsb", Some(LSB), None, "json");
        let value = Expr::choose(Expr::from(field).binary("in", all.clone()), all.part(field), Expr::Missing);
        Some(self.bindings.bind_fact(&format!("ansible_lsb.{field}"), value, &[TEXT]))
    }
}
