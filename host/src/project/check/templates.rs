//! Finds and reads template files, each once.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, PoisonError};

use regex::Regex;

use crate::model::{Json, Kind, PathRole, Problem, child_pointer, matching_pointers};
use crate::project::ansible::template::{JinjaFault, JinjaTemplate, has_markers};
use crate::project::definitions::Definitions;
use crate::project::definitions::resource::JinjaField;
use crate::project::evaluate::evaluator::{EvalMode, Evaluator};
use crate::project::evaluate::fields::late_path;
use crate::project::evaluate::instance::Placement;
use crate::project::evaluate::jinja_field;
use crate::project::evaluate::placement::placements_or_any;
use crate::project::syntax::expression::InterpolatedText;
use crate::project::syntax::json::scalar_text;
use crate::project::syntax::node::Underline;
use crate::project::syntax::source::{SourceFile, Spot, read_text};
use crate::project::{limits, paths};

/// Reads the templates that a resource's instances name, since their references are its dependencies.
pub fn find_templates(
    definitions: &Definitions,
    index: usize,
    kind: &Kind,
    problems: &mut Vec<Problem>,
) -> (Vec<String>, Vec<JinjaField>) {
    let resource = &definitions.resources[index];
    let Some(with) = resource.with() else { return Default::default() };
    let may_be_set = |pattern: &str| match pattern.split('/').nth(1) {
        Some(field) if field != "*" && with.is_map() => with.get(field).is_some(),
        _ => true,
    };
    let is_template = |(pattern, role): &(&String, &PathRole)| **role == PathRole::Template && may_be_set(pattern);
    let patterns: Vec<_> = kind.paths.iter().filter(is_template).map(|(pattern, _)| pattern).collect();
    if patterns.is_empty() {
        return Default::default();
    }
    // The faults that this finds are reported when the resource is checked.
    let mut eval = Evaluator::new(definitions, EvalMode::Checking);
    let (mut names, mut jinja_fields) = (BTreeSet::new(), BTreeSet::new());
    for Placement { frame, context, .. } in placements_or_any(&mut eval, resource) {
        eval.set_machine(Some(context));
        let fields = eval.value(with, &frame);
        for field in patterns.iter().flat_map(|pattern| matching_pointers(&fields.json, pattern)) {
            let is_jinja = fields.json.pointer(&field).is_some_and(Json::is_object);
            let pointer = if is_jinja { child_pointer(&field, "jinja") } else { field.clone() };
            let spot = resource.field_spot(&pointer, Underline::Value);
            let path =
                fields.json.pointer(&pointer).and_then(scalar_text).filter(|_| !fields.is_sensitive_at(&pointer));
            match path.map(|path| spot.path(&path)) {
                Some(name) if is_jinja => {
                    load_jinja(definitions, &name, spot, problems);
                    jinja_fields.insert(JinjaField { pointer: field, template: name });
                }
                Some(name) if names.insert(name.clone()) => load_plain(definitions, &name, spot, problems),
                _ if eval.problems.is_empty()
                    && (fields.is_unknown_at(&pointer) || fields.is_sensitive_at(&pointer)) =>
                {
                    problems.push(late_path(spot));
                }
                _ => {}
            }
        }
    }
    (names.into_iter().collect(), jinja_fields.into_iter().collect())
}

/// The text of `name`, which the template `owner` needs. None if it may not be read, which withholds `owner`.
fn read(definitions: &Definitions, name: &str, owner: &str) -> Result<Option<String>, String> {
    let real = |path: PathBuf| path.canonicalize().unwrap_or(path);
    let path = real(paths::absolute(&definitions.root, name));
    if let Some(reason) = definitions.trust.as_ref().and_then(|trust| trust.withheld_file(&path)) {
        let reason = format!("the template {name} is not read: {reason}");
        definitions.withheld_templates.lock().unwrap_or_else(PoisonError::into_inner).insert(owner.into(), reason);
        return Ok(None);
    }
    let private = [".lectern", ".git"].map(|dir| real(definitions.root.join(dir)));
    let text = match private.into_iter().chain(definitions.secret_files()).any(|private| path.starts_with(private)) {
        true => Err("it backs a secret, or is in .lectern or .git".into()),
        false => read_text(&path),
    };
    text.map(Some).map_err(|reason| format!("cannot read the template {name}: {reason}"))
}

fn load_plain(definitions: &Definitions, name: &str, spot: &Spot, problems: &mut Vec<Problem>) {
    // Not `{{ .Name }}`, which is Go's, and not what follows a `$`.
    static JINJA: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?:^|[^$])(\{%[-+]?\s*(?:if|for|set|include|extends|macro|import|from|block|raw)\b|\{\{-?\s*[A-Za-z_][\w.]*\s*(?:[|\[(]|-?\}\}))";
        Regex::new(pattern).expect("it is valid")
    });
    if definitions.loaded_template(name).is_some() {
        return;
    }
    let text = read(definitions, name, name).map_err(|reason| problems.push(spot.problem(reason)));
    let Ok(Some(text)) = text else { return };
    let source = SourceFile::new(name, &text);
    let found = if has_markers(&text) { JINJA.captures(&text).and_then(|found| found.get(1)) } else { None };
    if let Some(found) = found {
        let warning = source.spot(found.range()).problem(
            "this looks like Jinja, which a plain template copies as it is; to render it, write `{ jinja: PATH, vars: {...} }`",
        );
        definitions.warnings.lock().unwrap_or_else(PoisonError::into_inner).push(warning);
    }
    let template = InterpolatedText::parse(&text, &source.spot(0..text.len()), problems);
    definitions.templates.lock().unwrap_or_else(PoisonError::into_inner).insert(name.into(), Arc::new(template));
}

fn load_jinja(definitions: &Definitions, name: &str, spot: &Spot, problems: &mut Vec<Problem>) {
    let mut loaded = definitions.jinja_templates.lock().unwrap_or_else(PoisonError::into_inner);
    loaded.entry(name.into()).or_insert_with(|| {
        read_jinja(definitions, name, spot).map_err(|problem| problems.push(problem)).ok().flatten().map(Arc::new)
    });
}

/// Reads every file that the template names, whichever branch names it.
fn read_jinja(definitions: &Definitions, name: &str, spot: &Spot) -> Result<Option<JinjaTemplate>, Problem> {
    let Some(text) = read(definitions, name, name).map_err(|reason| spot.problem(reason))? else { return Ok(None) };
    let add = |template: &mut JinjaTemplate, name: &str, text: &str| {
        let file = template.files.len();
        let included = template.add(name, text).map_err(|fault| jinja_field::problem(template, &fault))?;
        Ok::<Vec<_>, Problem>(included.into_iter().map(|(written, line)| (written, file, line)).collect())
    };
    let (mut template, mut bytes) = (JinjaTemplate::empty(), text.len());
    let mut wanted = add(&mut template, name, &text)?;
    while let Some((written, file, line)) = wanted.pop() {
        if template.included.contains_key(&written) {
            continue;
        }
        let refuse = |reason: String| jinja_field::problem(&template, &JinjaFault { file, line, reason });
        if written.split('/').any(|part| part == "..") {
            return Err(refuse("the name of an included file cannot hold `..`".into()));
        }
        let Some(found) = find_included(definitions, name, &written) else {
            template.included.insert(written, None);
            continue;
        };
        let Some(text) = read(definitions, &found, name).map_err(refuse)? else { return Ok(None) };
        bytes += text.len();
        if template.files.len() >= limits::TEMPLATE_FILES || bytes > limits::FILE_BYTES {
            let (files, size) = (limits::TEMPLATE_FILES, limits::FILE_BYTES >> 20);
            return Err(refuse(format!("with what it includes, it passes the limit of {files} files or {size} MiB")));
        }
        template.included.insert(written, Some(template.files.len()));
        wanted.extend(add(&mut template, &found, &text)?);
    }
    Ok(Some(template))
}

/// Looks where Ansible does: in the role, beside the playbook, and beside the outermost template.
fn find_included(definitions: &Definitions, template: &str, written: &str) -> Option<String> {
    let own = paths::parent(template);
    let role = Path::new(own).ancestors().find(|dir| dir.ends_with("templates")).and_then(Path::to_str);
    let dirs = role.map(paths::parent).into_iter().chain([".", own]);
    let candidates =
        dirs.flat_map(|dir| ["templates/", "./"].map(|inside| paths::join(dir, &format!("{inside}{written}"))));
    candidates.into_iter().find(|name| paths::absolute(&definitions.root, name).is_file())
}
