//! The file capability: reads, lists, hashes and pins the files that a session may read.

mod access;
mod handles;
mod named;
mod names;
mod path_slots;
mod paths;
mod pin;
mod places;
mod resolve;
mod scope;
mod tree;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

pub use access::{FileAccess, Glob};
pub(super) use handles::{enter, is_absent, open, parent_of};
pub use named::{NamedFiles, machine_globs};
pub use path_slots::check_paths;
pub use paths::normalize;
pub(crate) use paths::resolve;
pub use pin::PinnedFile;
use places::Located;
pub use resolve::{Link, ResolvedPath};
pub use scope::FileScope;

use super::call::CallAttempt;
use super::output::Budget;
use super::scrub::BoundCredential;
use super::{ResourceSession, blocking, excerpt};
use crate::model::{FileInfo, Mode, OrFailed, Result};

pub async fn read(session: &ResourceSession, path: &str, limit: u64) -> Result<Option<Vec<u8>>> {
    let attempt = CallAttempt::new(Mode::Read, format!("read {}", session.quote(path)));
    let name = path.to_owned();
    let reading = move |scope: &FileScope, file: Located| read_at_most(scope, &file.on_disk, &name, limit);
    let bytes = at_place(session, path, FileScope::file, reading).await;
    if let Ok(Some(bytes)) = &bytes {
        let declared = BoundCredential::all_in(&session.setup.with, "with");
        session.exposure().note_file(bytes, session.grant.credentials.current().all.iter().chain(&declared));
    }
    session.report(&attempt, bytes, |bytes| bytes.as_ref().map_or("absent".into(), |b| format!("{} bytes", b.len())))
}

pub async fn walk(
    session: &ResourceSession,
    path: &str,
    depth: Option<u32>,
    hash: bool,
    limit: u64,
) -> Result<Vec<FileInfo>> {
    let attempt = CallAttempt::new(Mode::Read, format!("list {}", session.quote(path)));
    let files = at_place(session, path, FileScope::tree, move |scope, top| {
        let found = tree::list(scope, &top, depth, &Budget::new(limit))?;
        found.iter().map(|found| found.info(hash)).collect::<Result<Vec<_>>>()
    });
    session.report(&attempt, files.await, |files| format!("{} entries", files.len()))
}

pub async fn hash_paths(session: &ResourceSession, paths: &[String]) -> Result<BTreeMap<String, String>> {
    if paths.is_empty() {
        return Ok(BTreeMap::new());
    }
    let paths = paths.to_vec();
    in_scope(session, move |scope| {
        paths.into_iter().map(|path| Ok((path.clone(), tree::digest(scope, &path)?))).collect()
    })
    .await
}

pub async fn pin(session: &ResourceSession, path: &str) -> Result<PinnedFile> {
    let path = path.to_owned();
    in_scope(session, move |scope| PinnedFile::new(scope.file(&path)?, path)).await
}

/// Gives the default if nothing is there.
async fn at_place<T: Default + Send + 'static>(
    session: &ResourceSession,
    path: &str,
    check: fn(&FileScope, &str) -> Result<PathBuf>,
    work: impl FnOnce(&FileScope, Located) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (session, path) = (session.shared().expect("a session in use is alive"), path.to_owned());
    blocking(move || {
        let mut scope = FileScope::new(session.grant.clone(), &session.setup.readable);
        places::locate(&session, &mut scope, &path, check)?.map_or(Ok(T::default()), |place| work(&scope, place))
    })
    .await
}

async fn in_scope<T: Send + 'static>(
    session: &ResourceSession,
    work: impl FnOnce(&FileScope) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (grant, readable) = (session.grant.clone(), session.setup.readable.clone());
    blocking(move || work(&FileScope::new(grant, &readable))).await
}

fn read_at_most(scope: &FileScope, real: &Path, name: &str, limit: u64) -> Result<Option<Vec<u8>>> {
    let failed = || format!("cannot read `{}`", excerpt(name));
    let file = match open(real) {
        Err(error) if is_absent(&error) => return Ok(None),
        opened => opened.or_failed(failed)?,
    };
    if scope.is_secret(&file.metadata().or_failed(failed)?) {
        return Err(scope.protected(name));
    }
    let mut bytes = Vec::new();
    Budget::new(limit).take(file.take(limit.saturating_add(1)).read_to_end(&mut bytes).or_failed(failed)?)?;
    Ok(Some(bytes))
}
