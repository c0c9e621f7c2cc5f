//! The filters and tests that Lectern has, and what it asks of those that draw on chance.

use super::expr::{Expr, Op};
use crate::walk::{Context, Converter};
use crate::{Carried, is_among};

const FILTERS: &str = "abs b64decode b64encode basename batch bool capitalize center checksum combine comment count d \
    default dict2items dictsort difference dirname e escape extract first flatten float format from_json from_yaml \
    from_yaml_all groupby hash human_readable human_to_bytes indent int intersect ipaddr ipmath ipv4 ipv6 ipwrap items \
    items2dict join json_query last length list log lower mandatory map max md5 min normpath nthhost password_hash path_join pow \
    product quote random regex_escape regex_findall regex_replace regex_search reject rejectattr replace reverse root \
    round safe select selectattr sha1 shuffle sort split splitext string subelements sum symmetric_difference ternary \
    title to_json to_nice_json to_nice_yaml to_uuid to_yaml tojson trim type_debug union unique upper urldecode \
    urlencode urlsplit zip zip_longest";

const TESTS: &str = "all any boolean contains defined divisibleby eq equalto even false falsy float ge greaterthan gt in \
    integer iterable le lessthan lower lt mapping match ne none number odd regex sameas search sequence string subset \
    superset true truthy undefined upper version version_compare";

/// Without the collection that it may be written with.
pub fn short_name(name: &str) -> &str {
    let collections = ["ansible.builtin.", "ansible.utils.", "ansible.netcommon.", "community.general."];
    collections.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name)
}

pub fn check_filter(name: &str) -> Carried<()> {
    if is_among(short_name(name), FILTERS) { Ok(()) } else { Err(format!("the filter `{name}` has no counterpart")) }
}

pub fn check_test(name: &str) -> Carried<()> {
    let is_known = is_among(name.trim_start_matches("ansible.builtin."), TESTS);
    if is_known { Ok(()) } else { Err(format!("the test `{name}` has no counterpart")) }
}

/// Fails for a call whose result Ansible draws anew in each run.
pub fn check_repeatable(filter: &str, positional: usize, is_named: impl Fn(&str) -> bool) -> Carried<()> {
    let (argument, position) = match short_name(filter) {
        "random" => ("seed", 2),
        "shuffle" => ("seed", 0),
        "password_hash" => ("salt", 1),
        _ => return Ok(()),
    };
    match positional > position || is_named(argument) {
        true => Ok(()),
        false => Err(format!("the filter `{filter}` has no `{argument}`, so its result would change in every plan")),
    }
}

impl Converter {
    /// The arguments of a filter in an expression, with a salt where Ansible would draw one.
    pub(super) fn repeatable(&mut self, cx: &Context, filter: &str, mut arguments: Vec<Expr>) -> Carried<Vec<Expr>> {
        let named = |name: &str| {
            arguments.iter().find_map(|it| match it {
                Expr::Op(Op::Named(known), value) if known == name => value.first(),
                _ => None,
            })
        };
        let positional = arguments.iter().take_while(|it| !matches!(it, Expr::Op(Op::Named(_), _))).count();
        let repeats = check_repeatable(filter, positional, |name| named(name).is_some());
        if filter != "password_hash" {
            return repeats.map(|()| arguments);
        }
        let scheme = arguments[..positional].first().or(named("hashtype")).cloned().unwrap_or("sha512".into());
        let length = match self.constant_text(cx, &scheme, "the scheme of `password_hash`")?.as_str() {
            "sha512" | "sha512_crypt" | "sha256" | "sha256_crypt" => 16,
            "bcrypt" | "blowfish" => 22,
            other => return Err(format!("the scheme `{other}` of `password_hash` has no counterpart")),
        };
        if repeats.is_err() {
            self.note(cx, "the password's salt is made from the machine's name, where Ansible draws one in each run");
            let source = Expr::fill("@ @", [self.host_name(cx), cx.place.as_str().into()]);
            let bounds = [source.filter("sha1", []), super::expr::NULL, length.into(), super::expr::NULL];
            arguments.push(Expr::op(Op::Named("salt".into()), vec![Expr::op(Op::Slice, bounds.into())]));
        }
        Ok(arguments)
    }
}
