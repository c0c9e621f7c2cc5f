//! The user's files that the host reads in order to reach an endpoint.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::broker::{Broker, lock, not_sent, resolve};
use crate::model::{FileOrText, Problem, Result};

/// A key file in base64 is longer.
const LONGEST_SHOWN_PATH: usize = 255;

impl Broker {
    /// Reads a file that holds secrets, and keeps it from lexicons from now on.
    pub(super) fn read_secret_file(&self, path: &Path, what: &str) -> Result<String> {
        self.withhold_file(path);
        self.read_user_file(path, what)
    }

    pub(super) fn withhold_file(&self, path: &Path) {
        let in_working_tree = path.strip_prefix(self.trusted_root()).map(|rest| self.setup.root.join(rest));
        lock(&self.credential_files).extend(in_working_tree.into_iter().chain([path.into()]).map(|it| resolve(&it)));
    }

    pub(super) fn read_user_file(&self, path: &Path, what: &str) -> Result<String> {
        self.check_reviewed(path)?;
        let text = std::fs::read_to_string(path).map_err(|error| {
            let shown = path.strip_prefix(self.trusted_root()).unwrap_or(path).to_string_lossy();
            match error.kind() {
                ErrorKind::InvalidData => not_sent(format!("{shown}, for {what}, is not text in UTF-8"))
                    .hint("save it as UTF-8, and a certificate or key as PEM"),
                // To repeat it would show the key.
                _ if shown.len() > LONGEST_SHOWN_PATH || shown.contains(['\n', '{']) || shown.contains("-----") => {
                    not_sent(format!("cannot read the file for {what}: its path looks like a file's content"))
                        .hint("give a path, or the content by a secret as `private_key` or as a kubeconfig's `text`")
                }
                _ => not_sent(format!("cannot read {shown}, for {what}: {error}")),
            }
        })?;
        Ok(text.trim_start_matches('\u{feff}').into())
    }

    pub(super) fn read_content(&self, content: &FileOrText, what: &str) -> Result<String> {
        match content {
            FileOrText::File(path) => self.read_user_file(path, what),
            FileOrText::Text(text) => Ok(text.trim_start_matches('\u{feff}').into()),
        }
    }

    /// In an untrusted plan, a relative path leads into the trusted revision, but an absolute one may not.
    pub(super) fn check_reviewed(&self, path: &Path) -> Result<()> {
        let Some(tree) = self.untrusted.get().filter(|_| path.is_absolute()) else { return Ok(()) };
        if resolve(path).starts_with(&tree.top) && (tree.touches)(path) {
            return Err(Problem::denied(format!("an endpoint uses {}, which the change alters", path.display()))
                .hint(format!("name it by a relative path, to have it taken from `{}`", tree.revision)));
        }
        Ok(())
    }

    /// The files that back secrets, and those in which credentials were found.
    pub(in crate::broker) fn secret_files(&self) -> Vec<PathBuf> {
        self.setup.secret_files.iter().chain(&*lock(&self.credential_files)).cloned().collect()
    }

    /// Leaves out what was found outside the project, such as `~/.aws/credentials`. A confined command sees that only
    /// if it is allowed to, and may need it.
    pub(in crate::broker) fn files_hidden_from_commands(&self) -> Vec<PathBuf> {
        let found = lock(&self.credential_files);
        let in_project = found.iter().filter(|file| file.starts_with(&self.setup.root));
        self.setup.secret_files.iter().chain(in_project).cloned().collect()
    }
}
