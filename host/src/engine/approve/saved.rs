//! Plans on disk.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::model::{Json, OrFailed, Plan, Problem, ProblemKind, Result, WIDE_PLAN_FORMAT};

/// How many reviewed plans a project keeps.
const REMEMBERED: usize = 20;

/// Reads a plan written by `plan --out`, and checks that it is what its digest says.
pub fn read_plan(path: &Path) -> Result<Plan> {
    let name = path.display();
    let text = std::fs::read_to_string(path).or_failed(|| format!("cannot read the plan {name}"))?;
    let not_a_plan = |cause: &dyn std::fmt::Display| {
        Problem::invalid(format!("{name} is not a saved plan: {cause}")).hint("make one with `lectern plan --out FILE`")
    };
    let text = text.trim_start_matches('\u{feff}');
    let document: Json = serde_json::from_str(text).map_err(|error| not_a_plan(&error))?;
    if let Some(format) = document["format"].as_u64().filter(|format| *format > WIDE_PLAN_FORMAT.into()) {
        let message =
            format!("{name} has plan format {format}, and this version of Lectern reads up to {WIDE_PLAN_FORMAT}");
        return Err(Problem::invalid(message).hint("upgrade Lectern, or make a new plan"));
    }
    let plan: Plan = serde_json::from_str(text).map_err(|error| not_a_plan(&error))?;
    if plan.compute_digest() != plan.digest {
        let message = format!("{name} was edited after it was saved: its contents do not match its digest");
        return Err(Problem::new(ProblemKind::Moved, message).hint("make a new plan"));
    }
    Ok(plan)
}

/// Replaces `path` whole, readable only by its owner.
pub fn write_plan(path: &Path, plan: &Plan) -> Result<()> {
    let write = || -> anyhow::Result<()> {
        let dir = path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."));
        if path.metadata().is_ok_and(|found| !found.is_file()) {
            return Ok(write_json(&File::create(path)?, plan)?);
        }
        let file = tempfile::NamedTempFile::new_in(dir)?;
        write_json(file.as_file(), plan)?;
        file.persist(path)?;
        Ok(())
    };
    write().or_failed(|| format!("cannot save the plan as {}", path.display()))
}

fn write_json(file: &File, plan: &Plan) -> std::io::Result<()> {
    let mut out = BufWriter::new(file);
    serde_json::to_writer_pretty(&mut out, plan)?;
    out.write_all(b"\n")?;
    out.flush()
}

fn remembered_dir(root: &Path) -> PathBuf {
    root.join(".lectern/plans")
}

pub(crate) fn remember(root: &Path, plan: &Plan) -> Result<()> {
    let dir = remembered_dir(root);
    let make_room = || -> std::io::Result<()> {
        std::fs::create_dir_all(&dir)?;
        let mut files: Vec<_> = std::fs::read_dir(&dir)?.flatten().collect();
        files.sort_by_cached_key(|file| file.metadata().and_then(|metadata| metadata.modified()).ok());
        files.iter().rev().skip(REMEMBERED - 1).try_for_each(|file| std::fs::remove_file(file.path()))
    };
    make_room().or_failed(|| format!("cannot tidy {}", dir.display()))?;
    write_plan(&dir.join(format!("{}.json", plan.digest)), plan)
}

/// The plan with this digest, if it was shown for review in this project folder lately.
pub fn recall(root: &Path, digest: &str) -> Option<Plan> {
    let is_digest = digest.bytes().all(|byte| byte.is_ascii_hexdigit());
    read_plan(&remembered_dir(root).join(format!("{digest}.json")))
        .ok()
        .filter(|plan| is_digest && plan.digest == digest)
}
