use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::json;

use super::environment::Environments;
use super::import_files::{ImportTarget, Undo, WrittenImport};
use super::init::{stack_name, write_new};
use super::{CommandResult, Session};
use crate::engine::{self, Definition, ImportOrder};
use crate::model::{Exit, Import, ImportSource, OrFailed, Problem, Problems, Result};
use crate::project::{self, DEFAULT_ENVIRONMENT, Draft, LoadOptions};
use crate::view;

/// How many faults a lexicon may be asked to leave out.
const MOST_REFUSED: usize = 1000;

/// Write declarations from another tool's configuration, or from a live system
///
/// Starts a lectern.yaml if there is no project. Otherwise the declarations go into a new file, which is added to the
/// project's `include`. No infrastructure changes.
#[derive(clap::Args)]
pub struct Args {
    /// The lexicon that understands the configuration, such as terraform, ansible or render
    lexicon: String,
    /// The file or directory to convert. Without one, the lexicon looks in the working directory, and reads the live
    /// system if it can and finds nothing there
    path: Option<PathBuf>,
    /// Have the declarations take over what already exists. Those from a live system always do
    #[arg(long)]
    adopt: bool,
    /// Read the live system, whatever the working directory holds
    #[arg(long, conflicts_with = "path")]
    live: bool,
    /// Read only this project of the live system
    #[arg(long, value_name = "NAME", conflicts_with = "path")]
    project: Option<String>,
    /// A further file or directory for the lexicon to read, such as inventory=hosts.ini for ansible. May be repeated
    #[arg(long, value_name = "NAME=PATH", value_parser = name_and_path)]
    input: Vec<(String, PathBuf)>,
}

pub async fn run(args: Args, session: &Session) -> CommandResult {
    let path = args.path.as_deref().unwrap_or(Path::new("."));
    let real_path = session.path(path).canonicalize().or_failed(|| format!("cannot open {}", path.display()))?;
    let existing = project::search_root(&session.globals.dir)?;
    let root = match &existing {
        Some(root) => root.clone(),
        None => session.globals.dir.canonicalize().or_failed(|| "cannot open the working directory".into())?,
    };
    let main_name = project::project_file(&root)?.unwrap_or("lectern.yaml");
    let main = root.join(main_name);
    let mut inputs = BTreeMap::new();
    for (name, path) in &args.input {
        let real = session.path(path).canonicalize().or_failed(|| format!("cannot open {}", path.display()))?;
        if inputs.insert(name.clone(), relative(&root, &real)).is_some() {
            return Err(Problem::invalid(format!("the input `{name}` is given twice")).into());
        }
    }
    let mut undo = Undo::default();
    undo.created.extend(Some(root.join(".lectern")).filter(|state| state.symlink_metadata().is_err()));
    if existing.is_none() {
        // A lexicon runs only on behalf of a project.
        write_new(&main, &format!("stack: {}\n", stack_name(&root)))?;
        undo.created.push(main);
    }
    let draft = Draft::read_any(&session.load_options())?;
    let options = LoadOptions { environment: Some(draft.environment().into()), ..session.load_options() };
    let mut order = ImportOrder {
        lexicon: args.lexicon.clone(),
        path: relative(&root, &real_path),
        source: match args.path {
            Some(_) => ImportSource::Path,
            None if args.live || args.project.is_some() => ImportSource::Live,
            None => ImportSource::Unspecified,
        },
        project: args.project.clone(),
        adopt: args.adopt,
        declared: draft.ids(),
        names: draft.value_names(),
        inputs,
        refused: BTreeMap::new(),
    };
    let destination = ImportTarget { root: &root, main_name, is_new: existing.is_none(), lexicon: &args.lexicon };
    loop {
        let mut conversion = convert(order.clone(), &options, session).await?;
        fit(&mut conversion, &draft, path)?;
        // A project's first environments would otherwise put the one that it has had so far out of reach.
        if !conversion.environments.is_empty() && !needs_environment(session) {
            conversion.environments.entry(DEFAULT_ENVIRONMENT.into()).or_insert(json!({}));
        }
        let written = destination.write(&conversion)?;
        let (mut errors, warnings) = check(&conversion, &written, &options, session).await;
        if errors.is_empty() {
            let noted = warnings.iter().filter_map(|it| Some(format!("{}: {}", written.origin_of(it)?, it.message)));
            conversion.notes.extend(noted.collect::<BTreeSet<_>>());
            report(&conversion, &written.file, draft.environment(), session);
            written.undo.cancel();
            undo.cancel();
            return Ok(Exit::Done);
        }
        let known = order.refused.len();
        for problem in errors.iter().filter(|_| !conversion.origins.is_empty() && known < MOST_REFUSED) {
            let origin = written.origin_of(problem).or(problem.context.location.as_ref().map(|at| &*at.file));
            order.refused.entry(origin.unwrap_or_default().into()).or_insert_with(|| problem.message.clone());
        }
        if order.refused.len() == known {
            errors.push(Problem::invalid(
                "the imported declarations would make the project invalid, so nothing was written",
            ));
            return Err(Problems(errors));
        }
    }
}

/// The errors and the warnings. The kinds' own rules count only where the lexicon can be told what broke them.
async fn check(
    conversion: &Import,
    written: &WrittenImport,
    options: &LoadOptions,
    session: &Session,
) -> (Vec<Problem>, Vec<Problem>) {
    let options = LoadOptions { without_secrets: true, ..options.clone() };
    let findings = match Definition::load(&options, &session.events).await {
        Ok(_) if conversion.origins.is_empty() => return Default::default(),
        Ok(definition) => engine::validate(&definition, &session.events).await,
        Err(problems) => Err(problems),
    };
    match findings {
        Ok(found) => (found.errors.0.into_iter().filter(|it| written.holds(it)).collect(), found.warnings.0),
        Err(Problems(errors)) => (errors, Vec::new()),
    }
}

fn name_and_path(text: &str) -> Result<(String, PathBuf), &'static str> {
    text.split_once('=').map(|(name, path)| (name.into(), path.into())).ok_or("write NAME=PATH")
}

async fn convert(order: ImportOrder, options: &LoadOptions, session: &Session) -> Result<Import, Problems> {
    let workspace = session.workspace_with(options, Environments::Declared, None).await?;
    let conversion = engine::import(&workspace, order).await;
    workspace.close().await;
    conversion
}

/// Whether the project's commands need `--env`.
fn needs_environment(session: &Session) -> bool {
    Draft::read(&LoadOptions { environment: None, ..session.load_options() }).is_err()
}

/// Refuses ids and tags that are taken, and leaves variables and secrets that the project has as they are.
fn fit(conversion: &mut Import, draft: &Draft, source: &Path) -> Result<()> {
    let Import { vars, secrets, locals, machines, resources, notes, live, .. } = conversion;
    if resources.is_empty() {
        let place = if *live { "the live system".into() } else { source.display().to_string() };
        let problem = Problem::invalid(format!("there is nothing to import in {place}"));
        return Err(if notes.is_empty() { problem } else { problem.hint(notes.join("\n")) });
    }
    let tags = machines.values().filter_map(|machine| machine["tags"].as_array()).flatten();
    let shared: BTreeSet<_> =
        tags.filter_map(|tag| tag.as_str()).filter(|tag| draft.selects_machines(tag)).map(String::from).collect();
    let mut taken = Vec::new();
    for (section, entries) in [("resources", resources), ("machines", machines), ("locals", locals)] {
        taken.extend(entries.keys().filter(|name| draft.declares(section, name)).cloned());
    }
    if !taken.is_empty() {
        let problem = Problem::invalid(format!("the project already declares `{}`", taken.join("`, `")));
        return Err(
            problem.hint("rename or remove those first, or import into an empty directory and copy what is new")
        );
    }
    if !shared.is_empty() {
        let problem = Problem::invalid(format!(
            "`{}` would select both the project's machines and the imported ones, so each would get the other's \
             resources",
            Vec::from_iter(shared).join("`, `")
        ));
        return Err(problem.hint("rename those tags first, or import into an empty directory and copy what is new"));
    }
    for (section, entries) in [("vars", vars), ("secrets", secrets)] {
        let kept = entries.extract_if(.., |name, _| draft.declares(section, name));
        notes.extend(
            kept.map(|(name, _)| format!("the project already has `{section}.{name}`; check that it suits the import")),
        );
    }
    Ok(())
}

fn report(conversion: &Import, file: &str, environment: &str, session: &Session) {
    let notes: Vec<_> = conversion.notes.iter().map(|note| session.events.redactor().scrub(note)).collect();
    let ids: Vec<_> = conversion.resources.keys().map(String::as_str).collect();
    let modules: Vec<_> = conversion.modules.keys().map(String::as_str).collect();
    if session.globals.json {
        let mut document = json!({"format": 1, "file": file, "resources": ids, "notes": notes});
        if conversion.share.is_some() || !modules.is_empty() {
            (document["modules"], document["share"]) = (json!(modules), json!(conversion.share));
        }
        return session.print_json(&document);
    }
    let files = view::escape(&[&[file], &modules[..]].concat().join(", ")).to_string();
    let mut text = match conversion.share {
        Some(_) => format!("Wrote {files}.\n"),
        None => format!("Wrote {files}, declaring {}.\n", view::escape(&ids.join(", "))),
    };
    if !notes.is_empty() {
        text += "\nNotes:\n";
        text.extend(notes.iter().map(|note| format!("  - {}\n", view::escape(note))));
    }
    if let Some(share) = conversion.share.as_ref().filter(|share| share.total > 0) {
        let percent = u64::from(share.converted) * 100 / u64::from(share.total);
        text +=
            &format!("\nConverted {} of {} {} ({percent}%).\n", share.converted, share.total, view::escape(&share.of));
    }
    let choice = if needs_environment(session) { format!(" --env {environment}") } else { String::new() };
    session.print(&format!("{text}\nNext, review the file and run `lectern plan{choice}`.\n"));
}

/// Both are absolute.
fn relative(root: &Path, path: &Path) -> String {
    let shared = root.components().zip(path.components()).take_while(|(ours, theirs)| ours == theirs).count();
    let up = root.components().skip(shared).map(|_| "..".into());
    let parts: Vec<_> = up.chain(path.iter().skip(shared).map(|part| part.to_string_lossy())).collect();
    if parts.is_empty() { ".".into() } else { parts.join("/") }
}
