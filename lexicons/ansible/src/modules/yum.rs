//! `yum_repository`.

use lectern_sdk::Json;

use super::files::Attributes;
use super::{Call, Step};
use crate::Carried;
use crate::values::expr::Expr;
use crate::values::possible::is_text;

/// Each may be followed by other spellings of its argument.
const TEXTS: &str = "bandwidth cost deltarpm_percentage failovermethod include ip_resolve metadata_expire metalink \
    mirrorlist name/description priority proxy retries sslcacert/ca_cert sslclientcert/client_cert \
    sslclientkey/client_key throttle timeout username";
const FLAGS: &str = "async countme enabled enablegroups gpgcheck module_hotfixes repo_gpgcheck s3_enabled \
    skip_if_unavailable sslverify/validate_certs";
/// Each with what stands between its items.
const LISTS: [(&str, &str); 4] =
    [("baseurl", "\n\t"), ("gpgkey", "\n\t"), ("exclude/excludepkgs", " "), ("includepkgs", " ")];

/// Starts an awk program in which `own` tells whether a line belongs to the repository's section.
const SECTIONS: &str = r#"awk '/^\[/ { own = index($0, "[" ENVIRON["REPO"] "]") == 1 }"#;

/// The section's lines, in the order in which Ansible writes them.
fn options(call: &mut Call) -> Expr {
    let mut options = Vec::new();
    let mut add = |call: &Call, names: &'static str, value: &Expr, text: Expr| {
        let key = names.split('/').next().unwrap_or(names);
        let line = Expr::fill("\n@ = @", [key.into(), text]);
        let may_be_omitted = call.possible(value).contains(&Json::Null);
        let is_omitted = if may_be_omitted { value.clone().test("none") } else { false.into() };
        options.push((key, Expr::choose(is_omitted, "".into(), line)));
    };
    for names in TEXTS.split_whitespace() {
        let Some(value) = call.take(&names.replace('/', " ")) else { continue };
        add(call, names, &value, call.converter.printed(call.cx, value.clone()));
    }
    for names in FLAGS.split_whitespace() {
        let Some(value) = call.flag(&names.replace('/', " ")) else { continue };
        add(call, names, &value, Expr::choose(value.clone(), "1".into(), "0".into()));
    }
    for (names, glue) in LISTS {
        let Some(value) = call.take(&names.replace('/', " ")) else { continue };
        let of_text = value.clone().filter("replace", [",".into(), glue.into()]);
        let (of_list, possible) = (value.clone().filter("join", [glue.into()]), call.possible(&value));
        let text = match value.literal() {
            Some(text) => text.replace(',', glue).into(),
            None if possible.iter().all(is_text) && !value.uses_item() => of_text,
            None if possible.iter().all(Json::is_array) && !value.uses_item() => of_list,
            None => Expr::choose(value.clone().test("string"), of_text, of_list),
        };
        add(call, names, &value, text);
    }
    options.sort_by_key(|(key, _)| *key);
    Expr::text(options.into_iter().map(|(_, line)| line))
}

/// A command replaces the repository's section, since its file may hold others.
pub fn repository(call: &mut Call) -> Carried<()> {
    let name = call.needed("name")?;
    let file = call.take("file").map_or(name.clone(), |it| call.or_else(it, name.clone()));
    let standard = Expr::from("/etc/yum.repos.d");
    let dir = call.take("reposdir").map_or(standard.clone(), |it| call.or_else(it, standard));
    let (path, attributes) = (Expr::fill("@/@.repo", [dir, file]), Attributes::take(call));
    let section = Expr::fill("[@]@", [name.clone(), options(call)]);
    let others = format!("others=\nif [ -e \"$FILE\" ]; then others=$({SECTIONS} !own' \"$FILE\") || exit; fi");
    let own = format!("$({SECTIONS} own && NF && !/^[#;]/' \"$FILE\" 2>/dev/null)");
    for (state, when) in call.cases("state", "present")? {
        let mut variables = vec![("FILE", path.clone()), ("REPO", name.clone())];
        let (change, is_done) = match state.as_str() {
            "present" => {
                variables.push(("SECTION", section.clone()));
                (r#"printf '%s\n\n' ${others:+"$others"} "$SECTION" >"$FILE""#, format!(r#"test "{own}" = "$SECTION""#))
            }
            "absent" => (
                r#"if printf '%s\n' "$others" | grep -q '^\['; then printf '%s\n\n' "$others" >"$FILE"; else rm -- "$FILE"; fi"#,
                format!(r#"test -z "{own}""#),
            ),
            other => return Err(format!("`state: {other}` of `yum_repository` has no counterpart")),
        };
        let step = Step::guarded(name.clone(), format!("{others}\n{change}").into(), is_done.into());
        call.add(step.field("env", Some(Expr::map(variables))).only_if(when.clone()))?;
        match attributes.step(call, &path, false)? {
            Some(step) if state == "present" => call.add(step.only_if(when))?,
            Some(_) => call.note("the owner and mode of the file are not set where the repository is removed"),
            None => {}
        }
    }
    Ok(())
}
