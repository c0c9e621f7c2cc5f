//! The files of the project that a task or a lookup names.

use lectern_sdk::{Json, json};

use super::expr::{Expr, Op};
use super::facts::PROJECT;
use super::possible::{TEXT, as_text};
use crate::Carried;
use crate::read::{paths, patterns};
use crate::walk::{Context, Converter};

impl Converter {
    /// The files that `name` can stand for, each by the name that leads to it. `folder` is where a role keeps
    /// files of this sort. Unknown text in a name matches any.
    pub fn candidates(&self, cx: &Context, name: &Expr, folder: &str) -> Carried<Vec<(String, String)>> {
        name.check_writable()?;
        let mut found: Vec<(String, String)> = Vec::new();
        for name in self.possible(cx, name).iter().map(as_text).filter(|name| !name.is_empty()) {
            let (written_dir, file) =
                name.rsplit_once('/').map_or(("", &*name), |(dir, file)| (&name[..=dir.len()], file));
            if written_dir.contains(TEXT) || file == TEXT {
                return Err("the name of a file is known only during the run".into());
            }
            let dirs: Vec<_> = match written_dir.strip_prefix(PROJECT) {
                Some(from_root) => vec![paths::join("", from_root.trim_start_matches('/'))],
                None => cx.search_path(folder).iter().map(|dir| paths::join(dir, written_dir)).collect(),
            };
            for dir in dirs {
                let mut files = vec![file.to_owned()];
                if file.contains(TEXT) {
                    let pattern = patterns::glob(&file.replace(TEXT, "*"))?;
                    files = self.files.list(&dir).into_iter().filter(|it| pattern.is_match(it)).collect();
                }
                for (name, path) in files.iter().map(|file| (format!("{written_dir}{file}"), paths::join(&dir, file))) {
                    if !found.iter().any(|(known, _)| *known == name) && self.files.exists(&path) {
                        found.push((name, path));
                    }
                }
            }
        }
        Ok(found)
    }

    /// The same, where each possible name has to be found.
    pub fn sources(&self, cx: &Context, name: &Expr, folder: &str) -> Carried<Vec<(String, String)>> {
        let found = self.candidates(cx, name, folder)?;
        let depends_on_facts = self.bindings.sources(name).output;
        let is_missing =
            |name: &String| !depends_on_facts && !name.is_empty() && !found.iter().any(|(known, _)| known == name);
        match self.possible(cx, name).iter().map(as_text).find(is_missing) {
            Some(name) => Err(format!("the project has no file `{}`", name.replace(PROJECT, ".").replace(TEXT, "*"))),
            None if found.is_empty() => Err("no file of the project has the name that it gives".into()),
            None => Ok(found),
        }
    }

    /// The first of some names that a file has, or else empty text; and whether it is fine for none to be found.
    pub fn first_found(&self, cx: &Context, term: Expr) -> Carried<(Expr, bool)> {
        let items = |value: &Expr| match self.bindings.behind(value) {
            Expr::Op(Op::List, items) => items.clone(),
            other => vec![other.clone()],
        };
        let (mut names, mut may_skip) = (Vec::new(), false);
        for item in items(&term) {
            let Expr::Map(_) = item else {
                names.push(item);
                continue;
            };
            may_skip |= item.clone().part("skip") == true.into();
            for file in items(&item.clone().part("files")) {
                match item.clone().part("paths") {
                    Expr::Undefined(_) => names.push(file),
                    dirs => names.extend(items(&dirs).into_iter().map(|dir| Expr::fill("@/@", [dir, file.clone()]))),
                }
            }
        }
        let mut choice = Expr::from("");
        for name in names.into_iter().rev() {
            let found: Json = self.candidates(cx, &name, cx.file_folder)?.into_iter().map(|(name, _)| name).collect();
            choice = match name.literal() {
                _ if found == json!([]) => choice,
                Some(_) => name,
                None => Expr::choose(name.clone().binary("in", found), name, choice),
            };
        }
        Ok((choice, may_skip))
    }

    pub fn matching_files(&mut self, cx: &Context, term: &Expr) -> Carried<Expr> {
        let patterns = self.constant(cx, term).ok_or("the pattern of `fileglob` is known only during the run")?;
        let mut files = Vec::new();
        for pattern in patterns.as_array().cloned().unwrap_or_else(|| vec![patterns.clone()]).iter().map(as_text) {
            if !paths::is_inside(pattern.trim_start_matches(PROJECT).trim_start_matches("../"))
                && !pattern.starts_with(PROJECT)
            {
                return Err(format!("`{pattern}` is outside the project"));
            }
            let found = self.candidates(cx, &pattern.replace('*', &TEXT.repeat(2)).into(), "files")?;
            let found = found.into_iter().filter(|(_, path)| self.files.is_file(path));
            files.extend(found.map(|(_, path)| format!("{PROJECT}/{path}")));
        }
        self.note(cx, "`fileglob` became a list of the files that match now; add later ones by hand");
        Ok(files.into())
    }
}
