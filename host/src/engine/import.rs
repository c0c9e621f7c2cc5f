//! Has a lexicon turn something that exists into declarations.

use std::collections::BTreeMap;
use std::path::Path;

use super::invoke::calls;
use super::select::git::{git, run};
use super::workspace::Workspace;
use crate::model::{Import, ImportRequest, ImportSource, Problem, Problems};

/// What the user asked of `lectern import`.
#[derive(Clone, Default)]
pub(crate) struct ImportOrder {
    pub lexicon: String,
    /// From the project's root.
    pub path: String,
    pub source: ImportSource,
    pub project: Option<String>,
    pub adopt: bool,
    /// The ids that the project has already.
    pub declared: Vec<String>,
    /// The rest is as in [`ImportRequest`].
    pub names: Vec<String>,
    pub inputs: BTreeMap<String, String>,
    pub refused: BTreeMap<String, String>,
}

pub(crate) async fn import(workspace: &Workspace, order: ImportOrder) -> Result<Import, Problems> {
    let ImportOrder { lexicon, path, source, project, adopt, declared, names, inputs, refused } = order;
    let Remote { url, default_branch } = Remote::of(&workspace.project.root.join(&path)).unwrap_or_default();
    let request = ImportRequest { source, project, repository: url, default_branch, declared, names, inputs, refused };
    let mut import = calls::convert(workspace, &lexicon, &path, adopt, request).await?;
    if source == ImportSource::Live && !import.live {
        let problem = Problem::invalid(format!("lexicon `{lexicon}` cannot import from a live system"));
        return Err(problem.hint("name a file or directory instead").into());
    }
    let in_modules = import.modules.values_mut().flat_map(|module| module.resources.values_mut());
    let all = import.resources.values_mut().chain(in_modules);
    let resources: Vec<_> = all.filter(|resource| resource["kind"] != "module").collect();
    if adopt && resources.iter().all(|resource| resource.pointer("/lifecycle/adopt").is_none()) {
        for resource in resources.into_iter().filter_map(|resource| resource.as_object_mut()) {
            if let Some(lifecycle) = resource.entry("lifecycle").or_insert(serde_json::json!({})).as_object_mut() {
                lifecycle.insert("adopt".into(), true.into());
            }
        }
    }
    Ok(import)
}

#[derive(Default)]
struct Remote {
    url: Option<String>,
    default_branch: Option<String>,
}

impl Remote {
    /// `origin`, or else the only remote, of the repository that holds `path`.
    fn of(path: &Path) -> Option<Self> {
        let dir = if path.is_dir() { path } else { path.parent()? };
        let ask = |args: &[&str]| Some(String::from_utf8(run(git(dir).args(args)).ok()?).ok()?.trim().to_owned());
        let names = ask(&["remote"])?;
        let name = match names.lines().collect::<Vec<_>>()[..] {
            [only] => only,
            _ => "origin",
        };
        // `git remote get-url` would apply `insteadOf`, which may lead to a mirror or add a token.
        let url = ask(&["config", "--get", &format!("remote.{name}.url")])?;
        let prefix = format!("refs/remotes/{name}/");
        let head = ask(&["symbolic-ref", "--quiet", &format!("{prefix}HEAD")]);
        let default_branch = head.and_then(|head| head.strip_prefix(&prefix).map(str::to_owned));
        Some(Self { url: without_login(&url), default_branch })
    }
}

/// As a URL, also where git's short form `user@host:path` was used. None for a local path.
fn without_login(remote: &str) -> Option<String> {
    let (scheme, rest) = match remote.split_once("://") {
        Some((scheme, rest)) => (scheme, rest.to_owned()),
        None => {
            let (host, path) = remote.split_once(':').filter(|(host, _)| !host.contains('/'))?;
            ("ssh", format!("{host}/{}", path.trim_start_matches('/')))
        }
    };
    let address = rest.rsplit('@').next()?.split(['?', '#']).next()?;
    matches!(scheme, "https" | "http" | "ssh" | "git").then(|| format!("{scheme}://{address}"))
}
