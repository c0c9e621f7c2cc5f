//! What a plan can say of the files that go because the next archive lacks them.

use std::collections::{BTreeMap, BTreeSet};

use lectern_sdk::{Input, Json, Result, json};

use super::Archive;
use super::members::{Members, abridged, own};
use crate::context::{Context, fields};
use crate::draft::Draft;
use crate::script::Parameter::{Declared, List, Stdin};
use crate::script::{Access, Script, shell};

pub const LIST_ARCHIVE: Script = Script {
    name: "list-archive",
    description: "list the members of the declared archive",
    access: Access::Read,
    parameters: &[Declared("from"), List("exclude"), Stdin("archive")],
    text: shell!("list-archive"),
};

/// Each archiver has its own way to print any other name.
fn is_plain(path: &str) -> bool {
    path.bytes().all(|byte| (b' '..=b'~').contains(&byte) && byte != b'\\')
}

impl Archive {
    /// The paths of its files and links, if they can be had without a download or a write.
    async fn listing(&self, cx: &Context<'_>) -> Result<Option<BTreeSet<String>>> {
        let command = LIST_ARCHIVE.command().texts("exclude", &self.exclude);
        let command = match (&self.source, &self.from) {
            (Some(source), _) => command.project_path("archive", source),
            (_, Some(Input::Known(_))) if !cx.uncertain => command.bytes("archive", ""),
            _ => return Ok(None),
        };
        let answer = cx.subject.query(command).await?.text().into_owned();
        let Some(names) = answer.strip_suffix("\n/\n") else { return Ok(None) };
        let stripped = |name: &str| {
            let parts = name.split('/').filter(|part| !matches!(*part, "" | "."));
            Vec::from_iter(parts.skip(self.strip.unwrap_or(0).into())).join("/")
        };
        Ok(Some(names.lines().filter(|name| !name.ends_with('/')).map(stripped).collect()))
    }

    pub(super) async fn show_dropped(
        &self,
        cx: &Context<'_>,
        top: &str,
        members: &Members,
        altered: &BTreeMap<&str, bool>,
        draft: &mut Draft,
    ) -> Result<()> {
        let files = own(cx, top, members).filter(|(_, member)| !member.is_directory()).map(|(path, _)| path.as_str());
        let files: Vec<_> = files.filter(|path| cx.uncertain || altered.get(path) != Some(&false)).collect();
        if files.is_empty() || cx.verifying {
            return Ok(());
        }
        let listing = self.listing(cx).await?;
        let lacking = files.into_iter().filter(|path| listing.as_ref().is_none_or(|names| !names.contains(*path)));
        let (certain, possible): (Vec<_>, Vec<_>) = lacking.partition(|path| listing.is_some() && is_plain(path));
        if certain.is_empty() && possible.is_empty() {
            return Ok(());
        }
        let before = fields([
            ("paths", if certain.is_empty() { Json::Null } else { json!(certain) }),
            ("any_of", if possible.is_empty() { Json::Null } else { abridged(&possible) }),
        ]);
        draft.compare(cx, &format!("what the new archive lacks in {}", self.path), Some(before), None);
        if !possible.is_empty() {
            draft.note(
                "each of `any_of` is deleted unless the new archive has it, which shows only once it is unpacked",
            );
        }
        Ok(())
    }
}
