//! Refuses a request for access that is malformed, or that would hand a lexicon what it must not have.

use std::path::Path;

use super::scheme::{check_scheme, uses_variable};
use super::{OWN_VARIABLES, rule_parts, slot_word, whole_match};
use crate::broker::excerpt;
use crate::broker::files::Glob;
use crate::broker::http::parse_base;
use crate::model::{
    Access, CommandTemplate, DeclaredForm, Endpoint, Mode, PathSegment, Problem, RequestPart, Result, RuleConditions,
    Slot, Word,
};

type Validity = Result<(), String>;

/// Checks that a manifest's request is well formed: patterns, slots and their uses.
pub fn check_access(access: &Access) -> Result<()> {
    let at = |place: String| {
        move |flaw: String| Problem::invalid(format!("the manifest's `access.{place}` is wrong: {flaw}"))
    };
    for (name, endpoint) in &access.endpoints {
        check_name(name).and_then(|()| check_endpoint(endpoint)).map_err(at(format!("endpoints.{}", excerpt(name))))?;
    }
    for (name, template) in &access.commands {
        check_name(name).and_then(|()| check_command(template)).map_err(at(format!("commands.{}", excerpt(name))))?;
    }
    for (list, patterns) in [("variables", &access.variables), ("credentials", &access.credentials)] {
        patterns
            .iter()
            .try_for_each(|name| check_variable(name.strip_suffix('*').unwrap_or(name)))
            .map_err(at(list.into()))?;
    }
    access
        .config_variables
        .values()
        .try_for_each(|name| check_visible(access, name))
        .map_err(at("config_variables".into()))?;
    for glob in &access.files {
        Glob::granted(Path::new("/"), glob).map_err(|problem| at("files".into())(problem.message))?;
    }
    Ok(())
}

fn require(holds: bool, flaw: impl FnOnce() -> String) -> Validity {
    if holds { Ok(()) } else { Err(flaw()) }
}

fn check_name(name: &str) -> Validity {
    let plain = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    require(plain, || format!("`{}` is not a name of letters, digits, `-`, `_` and `.`", excerpt(name)))
}

fn check_variable(name: &str) -> Validity {
    let plain = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    require(plain, || format!("`{}` is not a variable's name", excerpt(name)))?;
    require(!OWN_VARIABLES.contains(&name), || format!("{name} is Lectern's own"))
}

fn check_visible(access: &Access, name: &str) -> Validity {
    check_variable(name)?;
    let mut attached = access.endpoints.values().filter_map(|endpoint| endpoint.credential.as_ref());
    require(!attached.any(|it| uses_variable(it, name)) && !access.credentials.iter().any(|it| it == name), || {
        format!("{name} is a credential, which a lexicon may not see")
    })
}

fn check_endpoint(endpoint: &Endpoint) -> Validity {
    if !endpoint.url.is_empty() {
        parse_base(&endpoint.url).map_err(|flaw| format!("its URL {flaw}"))?;
    }
    endpoint.url_variable.as_deref().map_or(Ok(()), check_variable)?;
    if let Some(credential) = &endpoint.credential {
        let scheme = credential.scheme();
        scheme.variables_by_key().values().try_for_each(|name| check_variable(name))?;
        check_scheme(&scheme)?;
    }
    for rule in &endpoint.rules {
        let (pattern, conditions) = rule.pattern_and_conditions();
        let path = excerpt(pattern);
        let known = |method: &String| {
            !method.is_empty()
                && method.chars().all(|c| c.is_ascii_uppercase())
                && !["CONNECT", "TRACE"].contains(&method.as_str())
        };
        require(!rule.methods.is_empty() && rule.methods.iter().all(known), || {
            format!("the rule for `{path}` needs methods in upper case, other than CONNECT and TRACE")
        })?;
        let parts: Vec<_> = rule_parts(pattern).collect();
        let fits = |(i, part): (usize, &&str)| match PathSegment::of_shape(part) {
            PathSegment::Any => true,
            PathSegment::Rest => i + 1 == parts.len(),
            PathSegment::WithVerb(verb) => check_name(verb).is_ok(),
            PathSegment::Known(literal) => !matches!(literal, "." | "..") && !literal.contains(['*', '?', '#']),
        };
        require(parts.iter().enumerate().all(fits), || {
            format!("`{path}` may hold only plain segments, `*`, `*:VERB` and a final `**`; conditions go under `when`")
        })?;
        check_conditions(&conditions).map_err(|flaw| format!("`when` of the rule for `{path}`: {flaw}"))?;
        require(rule.access == Mode::Write || !rule.loses_data, || {
            format!("the rule for `{path}` loses data, so it is no read")
        })?;
    }
    Ok(())
}

fn check_conditions(conditions: &RuleConditions) -> Validity {
    conditions.named().try_for_each(|(part, name, values)| {
        let is_name = part != RequestPart::Header || http::HeaderName::try_from(name).is_ok();
        require(is_name && name.contains(char::is_alphanumeric), || format!("`{}` is not a name", excerpt(name)))?;
        let is_pattern = |pattern: &String| !pattern.strip_suffix('*').unwrap_or(pattern).contains('*');
        require(!values.patterns().is_empty() && values.patterns().iter().all(is_pattern), || {
            format!("`{}` needs at least one value, and a `*` can only end one", excerpt(name))
        })
    })
}

fn check_command(template: &CommandTemplate) -> Validity {
    require(!template.program.is_empty() || template.program_slot.is_some(), || "it names no program".into())?;
    for program in &template.program {
        let fixed =
            !program.is_empty() && !program.starts_with('-') && (program.starts_with('/') || !program.contains('/'));
        require(fixed, || format!("the program `{}` is neither a name nor an absolute path", excerpt(program)))?;
    }
    require(template.access == Mode::Write || !template.loses_data, || "it loses data, so it is no read".into())?;
    require(!(template.on_machine && (template.locks_cache || template.export.is_some())), || {
        "`locks_cache` and `export` are for commands that do not run on a machine".into()
    })?;
    template.export.as_deref().map_or(Ok(()), check_name)?;
    for (name, slot) in &template.slots {
        check_name(name)?;
        check_slot(template, slot).map_err(|flaw| format!("slot `{name}`: {flaw}"))?;
    }
    for name in template.env.keys() {
        check_variable(name)?;
        let loads = name.starts_with("LD_")
            || name.starts_with("DYLD_")
            || ["PATH", "ENV", "BASH_ENV", "GCONV_PATH"].contains(&name.as_str());
        require(!loads, || format!("it may not set {name}, which chooses the code that runs"))?;
    }
    check_uses(template)
}

fn check_slot(template: &CommandTemplate, slot: &Slot) -> Validity {
    let check_suffix = |suffix: &str| if suffix.is_empty() { Ok(()) } else { check_name(suffix) };
    match slot {
        Slot::Text { pattern, .. } | Slot::Texts { pattern } => {
            pattern.as_deref().map_or(Ok(()), |p| whole_match(p).map(drop))
        }
        Slot::Declared { from, suffix, .. } => {
            let rooted = |pointer: &String| {
                pointer == "/kind"
                    || pointer.starts_with('/') && matches!(pointer.split('/').nth(1), Some("with" | "config" | "args"))
            };
            require(!from.is_empty() && from.iter().all(rooted), || {
                "`from` needs pointers below /with, /config or /args, or /kind".into()
            })?;
            check_suffix(suffix)
        }
        Slot::Input { suffix, .. } => check_suffix(suffix),
        Slot::Artifact { creates: true } if template.access == Mode::Write => {
            Err("only a read creates an artifact".into())
        }
        Slot::Artifact { .. } | Slot::Workdir { .. } | Slot::Cache => {
            require(!template.on_machine, || "it is a local path, but the command runs on a machine".into())
        }
        Slot::Flag | Slot::Base => Ok(()),
    }
}

fn check_uses(template: &CommandTemplate) -> Validity {
    let find = |name: &String| template.slots.get(name).ok_or_else(|| format!("it has no slot `{}`", excerpt(name)));
    for word in template.args.iter().chain(template.env.values()) {
        let texts = match word {
            Word::Literal(text) => vec![text],
            Word::Slot(word) => vec![&word.prefix, &word.suffix],
        };
        require(!texts.iter().any(|text| text.contains('\0')), || "an argument holds a NUL".into())?;
        slot_word(word).map(|word| find(&word.slot)).transpose()?;
    }
    let role = |key: &str, name: &Option<String>, kinds: &str, fits: fn(&Slot) -> bool| {
        let slot = name.as_ref().map(find).transpose()?;
        require(slot.is_none_or(fits), || format!("`{key}` must name {kinds} slot"))
    };
    fn declared(slot: &Slot) -> bool {
        matches!(slot, Slot::Declared { form: DeclaredForm::Text | DeclaredForm::Path, .. })
    }
    role("program_slot", &template.program_slot, "a declared", declared)?;
    role("env_slot", &template.env_slot, "a declared", declared)?;
    role("sudo_slot", &template.sudo_slot, "a declared", declared)?;
    role("stdin_slot", &template.stdin_slot, "an input or declared", |slot| {
        matches!(slot, Slot::Input { .. } | Slot::Declared { .. })
    })?;
    role("cwd_slot", &template.cwd_slot, "a declared, base or workdir", |slot| {
        declared(slot) || matches!(slot, Slot::Base | Slot::Workdir { .. })
    })
}
