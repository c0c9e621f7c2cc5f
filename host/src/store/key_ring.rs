//! The keys that seal values: `LECTERN_KEY`, and the lines of a key file outside the project.
//!
//! The file is only ever added to, since other stacks and older exports may need its earlier keys.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::sealing::SealingKey;
use super::{random_hex, variable};
use crate::model::{Json, OrFailed, Problem, Result, Sealed};

/// A shorter line is a mistake, or a write that was cut short.
const SHORTEST_KEY: usize = 32;
const WHERE_TO_KEEP: &str = "set LECTERN_KEY, or point LECTERN_KEY_FILE at a private file outside the project";

pub(crate) struct KeyRing {
    root: PathBuf,
    /// From `LECTERN_KEY`.
    given: Option<SealingKey>,
    /// None when there is no home folder.
    file: Option<PathBuf>,
}

/// The key that seals new values.
pub(crate) enum CurrentKey {
    Found(SealingKey),
    /// There was none, so one was written to this file.
    Made(SealingKey, PathBuf),
}

impl KeyRing {
    /// Touches no file.
    pub fn of_project(root: &Path) -> Self {
        let chosen = std::env::var_os("LECTERN_KEY_FILE").filter(|file| !file.is_empty()).map(PathBuf::from);
        let file = chosen.or_else(|| Some(dirs::config_dir()?.join("lectern/keys")));
        Self {
            root: root.into(),
            given: variable("LECTERN_KEY").map(|text| SealingKey::new(&text)),
            file: file.and_then(|file| std::path::absolute(file).ok()),
        }
    }

    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// The key in `LECTERN_KEY`.
    pub fn given(&self) -> Option<&SealingKey> {
        self.given.as_ref()
    }

    /// The key that would seal a new value, if there is one yet.
    pub fn current(&self) -> Result<Option<SealingKey>> {
        match &self.given {
            Some(key) => Ok(Some(key.clone())),
            None => Ok(self.in_file()?.pop()),
        }
    }

    pub fn current_or_new(&self) -> Result<CurrentKey> {
        if let Some(key) = self.current()? {
            return Ok(CurrentKey::Found(key));
        }
        let (path, mut file) = self.lock_file()?;
        // Another run may have been first.
        match self.current()? {
            Some(key) => Ok(CurrentKey::Found(key)),
            None => Ok(CurrentKey::Made(append_key(path, &mut file)?, path.into())),
        }
    }

    /// Adds a key to the file, where it is the current one from now on.
    pub fn add(&self) -> Result<SealingKey> {
        let (path, mut file) = self.lock_file()?;
        append_key(path, &mut file)
    }

    /// Fails unless there is a key or one could be made. Writes nothing.
    pub fn check_usable(&self) -> Result<()> {
        if self.current()?.is_some() {
            return Ok(());
        }
        let path = self.checked_path()?;
        let nearest = path.ancestors().find(|step| step.exists()).unwrap_or(path);
        let writable = rustix::fs::access(nearest, rustix::fs::Access::WRITE_OK).is_ok();
        match writable && (nearest == path || nearest.is_dir()) {
            true => Ok(()),
            false => Err(Problem::failed(format!("cannot make the key file {}", path.display())).hint(WHERE_TO_KEEP)),
        }
    }

    pub fn find(&self, id: &str) -> Result<Option<SealingKey>> {
        match self.given.as_ref().filter(|key| key.id() == id) {
            Some(key) => Ok(Some(key.clone())),
            None => Ok(self.in_file()?.into_iter().find(|key| key.id() == id)),
        }
    }

    pub fn open(&self, digest: &str, sealed: &Sealed) -> Result<Json> {
        self.find(&sealed.key_id)?.ok_or_else(|| self.missing(&sealed.key_id))?.open(digest, sealed)
    }

    fn missing(&self, id: &str) -> Problem {
        let variable = if self.given.is_some() { "LECTERN_KEY is another key" } else { "LECTERN_KEY is not set" };
        let file = match &self.file {
            Some(file) if file.exists() => format!("{} does not hold it", file.display()),
            Some(file) => format!("there is no key file {}", file.display()),
            None => "LECTERN_KEY_FILE is not set".into(),
        };
        Problem::invalid(format!("the key {id} that sealed its values is missing: {variable}, and {file}")).hint(
            "set LECTERN_KEY to that key, or add it to the key file as a line; \
             if it is lost, `lectern destroy -r` and `lectern state rm` need no key",
        )
    }

    /// Oldest first.
    fn in_file(&self) -> Result<Vec<SealingKey>> {
        if !self.file.as_ref().is_some_and(|file| file.try_exists().unwrap_or(true)) {
            return Ok(Vec::new());
        }
        let path = self.checked_path()?;
        let text = std::fs::read_to_string(path).or_failed(|| format!("cannot read the key file {}", path.display()));
        let text = text.map_err(|problem| problem.hint(WHERE_TO_KEEP))?;
        let lines = text.lines().map(str::trim).enumerate().filter(|(_, line)| !line.is_empty());
        let key = |(index, line): (usize, &str)| match line.len() {
            SHORTEST_KEY.. => Ok(SealingKey::new(line)),
            _ => Err(Problem::invalid(format!("line {} of {} is too short to be a key", index + 1, path.display()))
                .hint(format!("each line holds one key of {SHORTEST_KEY} characters or more"))),
        };
        lines.filter(|(_, line)| !line.starts_with('#')).map(key).collect()
    }

    /// A key beside the state, or in the repository, would protect nothing.
    fn checked_path(&self) -> Result<&Path> {
        let homeless = || Problem::failed("there is no home folder to keep a key in").hint(WHERE_TO_KEEP);
        let path = self.file.as_deref().ok_or_else(homeless)?;
        let root = self.root.canonicalize().unwrap_or_else(|_| self.root.clone());
        match path.ancestors().find_map(|step| step.canonicalize().ok()) {
            Some(real) if real.starts_with(root) => {
                let message = format!("the key file {} lies inside the project", path.display());
                Err(Problem::invalid(message).hint(WHERE_TO_KEEP))
            }
            _ => Ok(path),
        }
    }

    fn lock_file(&self) -> Result<(&Path, File)> {
        let path = self.checked_path()?;
        let open = || -> io::Result<File> {
            DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
            let file = OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path)?;
            file.lock()?;
            Ok(file)
        };
        let file = open().or_failed(|| format!("cannot write the key file {}", path.display()));
        Ok((path, file.map_err(|problem| problem.hint(WHERE_TO_KEEP))?))
    }
}

/// The key is durable before anything is sealed under it.
fn append_key(path: &Path, file: &mut File) -> Result<SealingKey> {
    let text = random_hex::<32>();
    let mut append = || -> io::Result<()> {
        let earlier = io::read_to_string(&*file)?;
        let separator = if earlier.is_empty() || earlier.ends_with('\n') { "" } else { "\n" };
        file.write_all(format!("{separator}{text}\n").as_bytes())?;
        file.sync_all()?;
        // Its folder may be new too.
        path.ancestors().skip(1).take(2).flat_map(File::open).for_each(|folder| _ = folder.sync_all());
        Ok(())
    };
    append().or_failed(|| format!("cannot write the key file {}", path.display()))?;
    Ok(SealingKey::new(&text))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ring(scratch: &Path, file: &str) -> KeyRing {
        std::fs::create_dir_all(scratch.join("project")).unwrap();
        KeyRing { root: scratch.join("project"), given: None, file: Some(scratch.join(file)) }
    }

    #[test]
    fn runs_that_need_a_first_key_together_share_one() {
        let scratch = tempfile::tempdir().unwrap();
        let ring = ring(scratch.path(), "config/keys");
        std::thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(|| ring.current_or_new().map(drop).unwrap())));
        assert_eq!(ring.in_file().unwrap().len(), 1);
    }

    #[test]
    fn a_new_key_leaves_the_earlier_ones_whole() {
        let (scratch, old) = (tempfile::tempdir().unwrap(), "k".repeat(SHORTEST_KEY));
        let ring = ring(scratch.path(), "keys");
        std::fs::write(scratch.path().join("keys"), format!("# ours\n{old}")).unwrap();
        let new = ring.add().unwrap();
        assert_eq!(ring.current().unwrap().unwrap().id(), new.id());
        assert!(ring.find(SealingKey::new(&old).id()).unwrap().is_some());
    }

    #[test]
    fn a_key_file_in_the_project_is_refused_under_any_spelling() {
        let scratch = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink("project", scratch.path().join("link")).unwrap();
        for file in ["project/new/keys", "link/keys", "project/../project/keys"] {
            assert!(ring(scratch.path(), file).add().err().unwrap().message.contains("inside the project"), "{file}");
        }
        assert_eq!(std::fs::read_dir(scratch.path().join("project")).unwrap().count(), 0);
    }
}
