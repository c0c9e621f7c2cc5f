//! `find`: a probe of one folder, a command for anything more, or a list of the project's own files.

use lectern_sdk::{Json, json};
use regex_lite::Regex;

use super::{fields, finish_look};
use crate::modules::files::{expanded, is_on_controller};
use crate::modules::{Call, Step};
use crate::read::{paths, patterns};
use crate::values::expr::{Expr, Op, entry};
use crate::values::facts::PROJECT;
use crate::values::possible::{as_text, is_known, is_text};
use crate::{Carried, is_among};

/// Each list has a line for each item. `TESTS` are arguments of `find`.
const FIND: &str = r#"set -f
IFS='
'
has() { grep -qaP -- "^(?:$1)" || { test $? = 1 || exit 2; false; }; }
matches() {
  for pattern in $1; do
    if test -n "$REGEX"; then has "$pattern" <<END && return
${path##*/}
END
    else case ${path##*/} in $pattern) return 0 ;; esac; fi
  done
  false
}
test -z "$AGE" || TESTS=$TESTS$IFS$AGE$(($(date +%s) - SECONDS_OLD))
for folder in $FOLDERS; do
  case $folder in /*) ;; *) folder=./$folder ;; esac
  test -d "$folder" || continue
  found=$(find -H "$folder" -mindepth 1 $TESTS \( -name "*$IFS*" -exec echo '?' \; -o -print \)) || exit
  for path in $(printf '%s\n' "$found" | LC_ALL=C sort); do
    test "$path" != '?' || { echo "a name in $folder holds a line break" >&2; exit 1; }
    { test -z "$PATTERNS" || matches "$PATTERNS"; } && ! matches "$EXCLUDES" || continue
    test -z "$CONTAINS" || { test -r "$path" && has "$CONTAINS" <"$path"; } || continue
    printf '%s\n' "${path#./}"
  done
done"#;

struct Search {
    folders: Expr,
    patterns: Option<Expr>,
    excludes: Option<Expr>,
    sort: Option<Expr>,
}

/// A number with a unit, which may be negative.
fn amount(call: &mut Call, name: &str, units: &str, factors: &[i64]) -> Carried<Option<i64>> {
    let Some(value) = call.take(name) else { return Ok(None) };
    let text = call.constant(&value, name)?.to_lowercase();
    let factor = text.chars().last().and_then(|unit| units.find(unit)).map(|position| factors[position]);
    let number = text[..text.len() - usize::from(factor.is_some())].parse::<i64>().ok();
    if !matches!(value, Expr::Const(_)) {
        call.note(format!("`{name}` is written out as it is now"));
    }
    number
        .and_then(|it| it.checked_mul(factor.unwrap_or(1)))
        .map(Some)
        .ok_or_else(|| format!("`{name}` cannot be read"))
}

fn lines(list: Option<Expr>) -> Expr {
    match list {
        Some(Expr::Op(Op::List, items)) => Expr::text(items.into_iter().flat_map(|item| ["\n".into(), item]).skip(1)),
        Some(list) => list.filter("default", [Expr::list([])]).filter("join", ["\n".into()]),
        None => "".into(),
    }
}

impl Search {
    fn command(self, call: &mut Call) -> Carried<Step> {
        let sort = self.sort.map_or(Ok("file".into()), |it| call.constant(&it, "file_type"))?;
        let (is_recursive, depth) = (call.switch("recurse", false)?, call.number("depth"));
        let mut tests: Vec<Expr> = match depth.filter(|it| *it != 0.into()) {
            _ if !is_recursive => vec!["-maxdepth".into(), 1.into()],
            Some(depth) => vec!["-maxdepth".into(), depth],
            None => Vec::new(),
        };
        let mut test = |words: &str| tests.extend(words.split(' ').map(Expr::from));
        match sort.as_str() {
            "file" | "directory" | "link" => test(&format!("-type {}", &sort[..1])),
            "any" => {}
            other => return Err(format!("`{other}` is no `file_type`")),
        }
        if !call.switch("hidden", false)? {
            test("! -name .*");
        }
        match amount(call, "size", "bkmgt", &[1, 1 << 10, 1 << 20, 1 << 30, 1 << 40])?
            .filter(|_| is_among(&sort, "file any"))
        {
            Some(least @ 1..) => test(&format!("( ! -type f -o -size +{}c )", least - 1)),
            Some(most @ ..=-1) => test(&format!("( ! -type f -o -size -{}c )", most.unsigned_abs() + 1)),
            _ => {}
        }
        let stamp = call.take("age_stamp").map_or(Ok("mtime".into()), |it| call.constant(&it, "age_stamp"))?;
        let stamp = stamp.strip_suffix("time").filter(|it| is_among(it, "a c m")).ok_or("this is no `age_stamp`")?;
        let age = amount(call, "age", "smhdw", &[1, 60, 3600, 86_400, 604_800])?;
        let is_newer = age.map(|age| format!("{}-newer{stamp}t\n@", if age < 0 { "" } else { "!\n" }));
        let contains =
            call.take("contains").filter(|_| sort == "file").map_or("".into(), |it| call.or_else(it, "".into()));
        if call.switch("read_whole_file", false)? {
            return Err("`read_whole_file` has no counterpart".into());
        }
        let variables = Expr::map([
            ("FOLDERS", lines(Some(self.folders))),
            ("PATTERNS", lines(self.patterns)),
            ("EXCLUDES", lines(self.excludes)),
            ("REGEX", if call.switch("use_regex", false)? { "yes" } else { "" }.into()),
            ("CONTAINS", contains),
            ("TESTS", lines(Some(Expr::list(tests)))),
            ("AGE", is_newer.unwrap_or_default().into()),
            ("SECONDS_OLD", age.unwrap_or(0).unsigned_abs().to_string().into()),
        ]);
        Ok(Step::new("probe").fields([
            ("command", Some(FIND.into())),
            ("env", Some(variables)),
            ("user", call.user.take()),
        ]))
    }

    /// Spells the folders as Lectern takes them, and gives the folder if there is only one.
    fn expand_folders(&mut self, call: &mut Call) -> Carried<Option<Expr>> {
        let Expr::Op(Op::List, each) = self.folders.clone() else {
            let is_short = |folder: &Json| as_text(folder).starts_with(['~', '$']);
            return match call.possible(&self.folders).iter().filter_map(Json::as_array).flatten().any(is_short) {
                true => Err("a list of folders that holds `~` must be written out".into()),
                false => Ok(None),
            };
        };
        let each = each.into_iter().map(|it| expanded(call, it)).collect::<Carried<Vec<_>>>()?;
        self.folders = Expr::list(each.clone());
        Ok(<[Expr; 1]>::try_from(each).ok().map(|[only]| only))
    }

    fn probe(self, call: &mut Call, folder: Expr) -> Step {
        let sort = self.sort.map(|it| if it == "link".into() { "symlink".into() } else { it });
        let options = Step::new("").fields([("patterns", self.patterns), ("excludes", self.excludes), ("type", sort)]);
        let options = call.pass_flags(options, "recurse hidden").with;
        Step::about("probe", "path", folder).field("find", Some(Expr::Map(options)))
    }

    /// Each item of the task's loop with its folders, if they are known.
    fn folders_by_item(&self, call: &Call, items: &Expr) -> Option<Vec<(Json, Json)>> {
        let items = call.converter.constant(call.cx, items).filter(|_| !call.conditions.iter().any(Expr::uses_item))?;
        let rows = call.converter.possible_by_item(call.cx, &self.folders);
        let row = rows
            .first()
            .filter(|first| rows.iter().all(|row| row == *first) && first.iter().all(|it| it.len() == 1))?;
        let items = items.as_array().filter(|items| items.len() == row.len())?;
        Some(items.iter().cloned().zip(row.iter().map(|it| it[0].clone())).collect())
    }

    /// The result for the files that are in the project now, which a later task can then take as its sources.
    fn in_project(&self, call: &mut Call) -> Carried<Option<Vec<(String, Expr)>>> {
        let items = match call.cx.items.as_ref().map(|items| self.folders_by_item(call, items)) {
            Some(None) => return Ok(None),
            known => known.flatten(),
        };
        let in_project = |folder: &Json| match folder.as_str().filter(|_| is_known(folder))?.strip_prefix(PROJECT) {
            Some(rest) => Some(paths::join("", rest.trim_start_matches('/'))),
            None => Some(paths::join(&call.cx.playbook_dir, folder.as_str()?)).filter(|it| paths::is_inside(it)),
        };
        let named = |folders: Json| {
            let each = folders.as_array()?.iter().map(|it| Some((as_text(it), in_project(it)?)));
            each.collect::<Option<Vec<_>>>().map(|each| (folders.clone(), each))
        };
        let cases = call.possible(&self.folders).into_iter().map(named).collect::<Option<Vec<_>>>();
        let mut earlier = call.converter.project.scopes.iter().flat_map(|scope| &scope.resources);
        let is_local = |host: &usize| patterns::is_localhost(&call.converter.inventory.hosts[*host].name);
        let may_be_made = earlier.any(|it| {
            (entry(&it.keys, "run_on") == Some(&"local".into()) || it.presence.hosts.iter().any(is_local))
                && !is_among(it.kind, "probe assert wait")
        });
        // In any other relative folder, a probe finds what is there on the day.
        let texts = |list: &Expr| call.possible(list).into_iter().filter_map(|it| it.as_array().cloned()).flatten();
        let seeks_sources = (!may_be_made && texts(&self.folders).any(|it| as_text(&it).starts_with(PROJECT)))
            || self.patterns.iter().flat_map(texts).any(|it| as_text(&it).ends_with(".j2"));
        let is_plain = self.sort.iter().all(|it| *it == "file".into()) && call.given("hidden").next().is_none();
        let Some(cases) = cases.filter(|_| is_plain && seeks_sources && is_on_controller(call)) else {
            return Ok(None);
        };
        let globs = |list: &Option<Expr>| -> Carried<Vec<Regex>> {
            let list = list.as_ref().map_or(Some(json!([])), |it| call.converter.constant(call.cx, it));
            let list = list.ok_or("the patterns must be known before the run")?;
            list.as_array().into_iter().flatten().map(|it| patterns::glob(&as_text(it))).collect()
        };
        let (wanted, unwanted, is_recursive) =
            (globs(&self.patterns)?, globs(&self.excludes)?, call.switch("recurse", false)?);
        let mut listed = Vec::new();
        for (folders, mut open) in cases {
            let mut found = Vec::new();
            while let Some((written, dir)) = open.pop() {
                for name in call.converter.files.list(&dir) {
                    let (shown, path) = (format!("{}/{name}", written.trim_end_matches('/')), paths::join(&dir, &name));
                    let matches = |globs: &[Regex]| globs.iter().any(|glob| glob.is_match(&name));
                    if call.converter.files.is_dir(&path) {
                        call.converter.spend()?;
                        open.extend(is_recursive.then_some((shown, path)));
                    } else if (wanted.is_empty() || matches(&wanted)) && !matches(&unwanted) {
                        found.push(shown);
                    }
                }
            }
            found.sort();
            listed.push((folders, Expr::list(found.into_iter().map(|path| Expr::map([("path", path.into())])))));
        }
        call.note("`find` became a list of the project's files that match now; add later ones by hand");
        let result = |files: Expr| fields([("matched", files.clone().filter("length", [])), ("files", files)]);
        let Some(items) = items else {
            let each = listed.into_iter().map(|(folders, found)| (self.folders.clone().binary("==", folders), found));
            let files = each.fold(None, |others, (is_meant, found)| {
                Some(others.map_or(found.clone(), |others| Expr::choose(is_meant, found, others)))
            });
            return Ok(Some(result(files.unwrap_or(Expr::list([])))));
        };
        let each = items.into_iter().map(|(item, folders)| {
            let found =
                listed.iter().find(|(known, _)| *known == folders).map_or(Expr::list([]), |(_, found)| found.clone());
            Expr::Map([result(found), fields([("item", item.into())])].concat())
        });
        Ok(Some(fields([("results", Expr::list(each))])))
    }
}

fn folders(call: &mut Call) -> Carried<Expr> {
    let is_one = |it: &Expr| call.possible(it).iter().all(|it| is_text(it) && !as_text(it).contains(','));
    match call.given("paths path name").last().is_some_and(is_one) {
        true => Ok(Expr::list(call.take("paths path name"))),
        false => call.list("paths path name").ok_or("`paths` is missing".into()),
    }
}

pub fn find(call: &mut Call) -> Carried<()> {
    let folders = folders(call)?;
    let (patterns, excludes) = (call.list("patterns pattern"), call.list("excludes exclude"));
    let mut search = Search { folders, patterns, excludes, sort: call.take("file_type") };
    let is_plain = call.given("contains use_regex age size depth").next().is_none();
    if call.switch("follow", false)? {
        return Err("`follow` of `find` has no counterpart".into());
    }
    call.ignore("get_checksum");
    if let Some(result) = if is_plain { search.in_project(call)? } else { None } {
        call.result = result;
        return Ok(());
    }
    let only = search.expand_folders(call)?;
    let (step, paths) = match only.filter(|_| is_plain && call.user.is_none()) {
        Some(folder) => (search.probe(call, folder), call.output("paths")),
        None => (search.command(call)?, call.output("lines")),
    };
    // Each file is a map with only its `path`.
    let as_map = ["regex_replace".into(), "^(.+)$".into(), r#"{"path": \1}"#.into()];
    let files =
        paths.clone().filter("map", ["to_json".into()]).filter("map", as_map).filter("map", ["from_json".into()]);
    call.result = fields([("matched", paths.filter("length", [])), ("files", files)]);
    finish_look(call, step)
}
