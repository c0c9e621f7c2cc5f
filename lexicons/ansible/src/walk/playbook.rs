//! Playbooks and plays.

use lectern_sdk::Json;

use super::tasks::check_keys;
use super::{Condition, Context, Converter};
use crate::read::inventory::ALL;
use crate::read::yaml::Node;
use crate::read::{paths, patterns};
use crate::values::bindings::ROOT;
use crate::values::expr::{Expr, Op};
use crate::values::possible::as_text;
use crate::values::variables::{Layer, Rank, Values};
use crate::{Carried, is_among};

const USUAL_INVENTORIES: &str =
    "inventory inventory.ini inventory.yml inventory.yaml hosts hosts.ini hosts.yml hosts.yaml";
const PLAY_KEYS: &str = "hosts vars_files vars_prompt roles pre_tasks tasks post_tasks handlers gather_facts \
    gather_subset gather_timeout";
pub const DEEPEST: usize = 24;

fn imported(play: &Node) -> Option<&Node> {
    ["import_playbook", "ansible.builtin.import_playbook", "include"].iter().find_map(|key| play.get(key))
}

impl Converter {
    /// Reads the inventory and the extra variables.
    pub(super) fn read_inputs(&mut self, playbook: &str) -> Carried<()> {
        let (inputs, dir) = (self.files.0.options().import.inputs.clone(), paths::parent(playbook));
        if let Some(name) = inputs.keys().find(|name| !is_among(name, "inventory vars")) {
            return Err(format!("there is no input `{name}`; an Ansible import takes `inventory` and `vars`"));
        }
        self.lasting.push(Layer::new(Rank::Inventory, ROOT, Values::Inventory));
        if let Some(path) = inputs.get("vars") {
            self.lasting.push(Layer::new(Rank::Extra, ROOT, Values::File(self.files.variables(path)?)));
        }
        let mut sources = match inputs.get("inventory") {
            Some(path) => vec![paths::join("", path)],
            None => [self.settings.paths("inventory"), self.settings.paths("hostfile")].concat(),
        };
        if sources.is_empty() {
            let usual = USUAL_INVENTORIES.split(' ').map(|name| paths::join(dir, name));
            sources.extend(usual.into_iter().find(|path| self.files.exists(path)));
            for path in &sources {
                self.report.note(path, "this is taken for the inventory; name another with `--input inventory=PATH`");
            }
        }
        for path in &sources {
            self.inventory.read(&self.files, path)?;
        }
        if sources.is_empty() {
            self.has_stand_ins = true;
            self.make_up_hosts(playbook, 0)?;
            self.make_up_members(dir);
        }
        self.inventory.complete(&self.files, dir)
    }

    /// Gives each group that a play names one host, so that the project is complete but for the addresses.
    fn make_up_hosts(&mut self, playbook: &str, depth: usize) -> Carried<()> {
        let mut for_all = None;
        for play in self.files.yaml(playbook)?.items().iter().filter(|_| depth < DEEPEST) {
            if let Some(path) = imported(play).and_then(Node::text).map(|it| paths::join(paths::parent(playbook), &it))
            {
                // Its faults are reported when its turn comes.
                _ = self.make_up_hosts(&path, depth + 1);
            }
            for pattern in play.items_at("hosts").iter().filter_map(Node::text) {
                for term in patterns::terms(&pattern).into_iter().filter(|term| !patterns::is_localhost(term)) {
                    if term == ALL
                        || pattern.contains("{{")
                        || !term.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
                    {
                        for_all = Some(play.place());
                        continue;
                    }
                    let group = self.inventory.group(term);
                    self.inventory.add_host(group, &format!("{term}-1"), play.place());
                }
            }
        }
        if let Some(place) = for_all.filter(|_| self.inventory.hosts.is_empty()) {
            let all = self.inventory.group(ALL);
            self.inventory.add_host(all, "server", place);
        }
        Ok(())
    }

    pub fn playbook(&mut self, path: &str, outer: &Context) -> Carried<()> {
        if outer.open_files.iter().any(|open| open == path) || outer.open_files.len() > DEEPEST {
            return Err(format!("{path} imports itself"));
        }
        let (top, mut cx) = (self.files.yaml(path)?, outer.clone());
        if !top.is_list() {
            return Err(format!("{}: a playbook is a list of plays", top.place()));
        }
        self.check_not_imported(path)?;
        cx.open_files.push(path.into());
        cx.playbook_dir = paths::parent(path).into();
        cx.hosts = (0..self.inventory.hosts.len()).collect();
        for play in top.items() {
            let at = |reason| format!("{}: {reason}", play.place());
            let Some(name) = imported(play) else {
                self.play(&cx, play)?;
                continue;
            };
            let inner = self.entered(&cx, play, Rank::Play);
            let name =
                self.value(&inner, name, "").and_then(|it| self.constant_text(&inner, &it, "its name")).map_err(at)?;
            let path = paths::join(&cx.playbook_dir, &name);
            let dir = paths::parent(&path);
            if dir != cx.playbook_dir
                && ["group_vars", "host_vars"].iter().any(|it| self.files.is_dir(&paths::join(dir, it)))
            {
                return Err(at(format!("{path} has `group_vars` or `host_vars` of its own; import it by itself")));
            }
            self.playbook(&path, &inner).map_err(at)?;
        }
        Ok(())
    }

    /// A second copy would run each command twice. The comments that an import writes give it away.
    fn check_not_imported(&self, playbook: &str) -> Carried<()> {
        let origin = format!("# {playbook}:");
        let is_origin = |line: &str| {
            line.trim().strip_prefix(&origin).is_some_and(|it| it.starts_with(|c: char| c.is_ascii_digit()))
        };
        for file in self.files.list("").iter().filter(|name| name.starts_with("lectern.")) {
            if let Some(index) = self.files.text(file).unwrap_or_default().lines().position(is_origin) {
                return Err(format!(
                    "{playbook} is in the project already, at {file}:{}; remove what the first import wrote, or \
                     import in a copy of the folder without it",
                    index + 1
                ));
            }
        }
        Ok(())
    }

    fn play(&mut self, outer: &Context, play: &Node) -> Carried<()> {
        let at = |reason: String| format!("{}: {reason}", play.place());
        let pattern = play.get("hosts").ok_or_else(|| at("a play needs `hosts`; is this a file of tasks?".into()))?;
        let mut cx = self.entered(outer, play, Rank::Play);
        let pattern = self.value(&cx, pattern, "hosts").map_err(at)?;
        pattern
            .check_writable()
            .map_err(|reason| at(format!("{reason}; set it in a file, and pass `--input vars=FILE`")))?;
        let pattern = match self.constant(&cx, &pattern) {
            Some(Json::Array(terms)) => terms.iter().map(as_text).collect::<Vec<_>>().join(","),
            Some(pattern) => as_text(&pattern),
            None => return Err(at("`hosts` must be known before the run".into())),
        };
        cx.hosts = patterns::select(&self.inventory, &pattern).map_err(at)?;
        if cx.hosts.is_empty() {
            self.note(&cx, format!("no host of the inventory matches `{pattern}`, so this play is not converted"));
            cx.hosts = outer.hosts.clone();
            cx = cx.only_if(Ok(false.into()));
        }
        check_keys(play, "a play", PLAY_KEYS)?;
        for prompt in play.items_at("vars_prompt") {
            let name = prompt.get("name").and_then(Node::text).ok_or_else(|| at("a prompt needs a `name`".into()))?;
            let mut value = Ok(self.supplied_secret(&name, &prompt.place()));
            if prompt.get("encrypt").is_some() {
                value = Err(format!("`{name}` is asked for and then hashed"));
            } else if let Some(default) = prompt.get("default") {
                value = self.value(&cx, default, &name).and_then(|default| Ok(value?.filter("default", [default])));
            }
            cx.layers.push(Layer::one(Rank::Play, &name, value));
        }
        for names in play.items_at("vars_files") {
            let choice = self.value(&cx, names, "").and_then(|names| match names {
                Expr::Op(Op::List, _) => Ok(self.first_found(&Context { file_folder: "vars", ..cx.clone() }, names)?.0),
                name => Ok(name),
            });
            let values = choice
                .and_then(|name| self.variable_files(&cx, name))
                .map_err(|reason| format!("{}: {reason}", names.place()))?;
            cx.layers.push(Layer::new(Rank::Play, ROOT, values));
        }
        self.record_login(&cx);
        cx.gathers_as_root = self.privilege(&cx).is_ok_and(|(sudo, _)| sudo == true.into());
        (self.handlers, self.shared, self.used_roles, self.tried_roles) = Default::default();
        let mut roles = Vec::new();
        for entry in play.items_at("roles") {
            roles.extend(self.load_role(&cx, entry, None, true)?);
        }
        self.add_handlers(&cx, play.items_at("handlers"))?;
        for section in ["pre_tasks", "tasks", "post_tasks"] {
            for role in roles.iter().filter(|_| section == "tasks") {
                self.run_role(&cx, role)?;
            }
            self.tasks(&cx, play.items_at(section))?;
            self.run_handlers(&cx)?;
        }
        self.note_idle_handlers();
        self.keep_what_is_skipped();
        Ok(())
    }

    /// Ending a play early removes nothing, and nor does skipping a task that only starts a file.
    fn keep_what_is_skipped(&mut self) {
        let mut goes_on = Vec::new();
        for condition in std::mem::take(&mut self.play_goes_on) {
            if let Condition::Translated(Ok(condition)) = condition {
                goes_on.extend(condition.conjuncts());
            }
        }
        for resource in self.project.scopes.iter_mut().flat_map(|scope| &mut scope.resources) {
            if resource.conditions.iter().any(|it| goes_on.contains(it) || resource.only_starts_a_file()) {
                resource.forget_on_removal();
            }
        }
    }

    /// In Lectern a login belongs to the machine.
    fn record_login(&mut self, cx: &Context) {
        for (name, keyword) in [("user", "remote_user"), ("user", "user"), ("port", "port")] {
            let Some(node) = cx.keyword(keyword) else { continue };
            let value = self.value(cx, node, name).and_then(|it| self.constant_text(cx, &it, keyword));
            let mut agrees = |host: &usize| match &value {
                Ok(value) => self.logins.entry((*host, name)).or_insert(value.clone()) == value,
                Err(_) => false,
            };
            if cx.hosts.iter().filter(|host| !agrees(host)).count() > 0 {
                self.report.note(&node.place(), format!("`{keyword}` is not carried over: a machine has one login"));
            }
        }
        for (name, node) in cx.layers.iter().flat_map(|layer| layer.entries()) {
            if is_among(
                name.trim_start_matches("ansible_").trim_start_matches("ssh_"),
                "host user port private_key_file common_args password become_pass become_password",
            ) && name.starts_with("ansible_")
            {
                self.report.note(
                    &node.place(),
                    format!("`{name}` is carried over only from the inventory; set it on the machine"),
                );
            }
        }
    }
}
