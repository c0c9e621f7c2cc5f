//! Roles. One that a play uses becomes a module; one that a role includes becomes part of that role's module.

use std::rc::Rc;

use super::playbook::DEEPEST;
use super::tasks::is_keyword;
use super::{Context, Converter, Role};
use crate::read::paths;
use crate::read::yaml::{Content, Node};
use crate::values::bindings::ROOT;
use crate::values::expr::Expr;
use crate::values::variables::{Layer, Rank, Values};
use crate::{Carried, is_among};

/// One use of a role.
pub struct RoleUse {
    entry: Node,
    /// An error if it cannot be found.
    role: Carried<Rc<Role>>,
    scope: usize,
    layers: Vec<Rc<Layer>>,
    dependencies: Vec<RoleUse>,
    tasks_from: String,
    /// Its folder and parameters, and whether it is skipped where it has run with those already.
    identity: (String, bool),
}

/// The arguments of `include_role` or `import_role`.
pub struct Inclusion<'a> {
    pub arguments: &'a Node,
    pub is_static: bool,
}

fn described(node: &Node) -> String {
    match &node.content {
        Content::List(items) => format!("{:?}", Vec::from_iter(items.iter().map(described))),
        Content::Map(entries) => format!("{:?}", Vec::from_iter(entries.iter().map(|(key, it)| (key, described(it))))),
        Content::Scalar(json) => json.to_string(),
        _ => node.place(),
    }
}

impl Converter {
    fn find_role(&self, cx: &Context, name: &str) -> Carried<String> {
        let beside = cx.role.iter().map(|role| paths::parent(&role.dir).to_owned());
        let dirs = [paths::join(&cx.playbook_dir, "roles")].into_iter().chain(self.settings.paths("roles_path"));
        let mut candidates: Vec<_> =
            dirs.chain(beside).chain([cx.playbook_dir.clone()]).map(|dir| paths::join(&dir, name)).collect();
        if let [space, collection, role] = name.split('.').collect::<Vec<_>>()[..] {
            let path = format!("collections/ansible_collections/{space}/{collection}/roles/{role}");
            candidates.push(paths::join(&cx.playbook_dir, &path));
        }
        let found = candidates.into_iter().find(|dir| self.files.is_dir(dir));
        found.ok_or_else(|| {
            format!("the role `{name}` is not in the project; install it with `ansible-galaxy install -p roles`")
        })
    }

    /// Reads a role's variables and handlers. None for a repeat, which Ansible skips.
    pub(super) fn load_role(
        &mut self,
        cx: &Context,
        entry: &Node,
        inclusion: Option<&Inclusion>,
        is_public: bool,
    ) -> Carried<Option<RoleUse>> {
        let arguments = inclusion.map_or(entry, |inclusion| inclusion.arguments);
        let name = arguments.get("role").or(arguments.get("name")).unwrap_or(arguments);
        let name = self.value(cx, name, "").and_then(|it| self.constant_text(cx, &it, "a role's name"));
        let role = name.and_then(|name| {
            let dir = self.find_role(cx, &name)?;
            if std::iter::successors(cx.role.as_ref(), |role| role.parent.as_ref()).count() > DEEPEST / 2 {
                return Err(format!("the role `{name}` depends on itself"));
            }
            Ok(Rc::new(Role { name: paths::file_name(&name).into(), dir, parent: cx.role.clone() }))
        });
        let from = |sort: &str| {
            inclusion.and_then(|it| it.arguments.get(&format!("{sort}_from"))?.text()).unwrap_or("main".into())
        };
        let (layers, dependencies) = Default::default();
        let mut used = RoleUse {
            entry: entry.clone(),
            role: role.clone(),
            scope: cx.scope,
            layers,
            dependencies,
            tasks_from: from("tasks"),
            identity: Default::default(),
        };
        let Ok(role) = role else { return Ok(Some(used)) };
        let meta =
            self.files.named(&paths::join(&role.dir, "meta/main")).map(|path| self.files.yaml(&path)).transpose()?;
        let own = |sorts: &dyn Fn(&str) -> bool| {
            entry.with(Content::Map(entry.entries().iter().filter(|(key, _)| sorts(key)).cloned().collect()))
        };
        let identity = format!("{} {}", role.dir, described(&own(&|key| !is_among(key, "role name"))));
        let repeats =
            meta.as_ref().and_then(|meta| meta.get("allow_duplicates")).is_some_and(|it| described(it) == "true");
        let runs_once = inclusion.is_none() && !repeats;
        if runs_once && self.used_roles.contains(&identity) {
            return Ok(None);
        }
        used.identity = (identity.clone(), runs_once);
        // A role that was skipped has not run, so its next use counts.
        if cx.is_unconditional() && !self.tags(cx).iter().any(|tag| tag == "never") {
            self.used_roles.push(identity);
        }
        if cx.scope == ROOT {
            used.scope = self.project.add_scope(role.name.rsplit('.').next().unwrap_or_default(), &self.files);
        }
        for (sort, rank) in [("defaults", Rank::RoleDefaults), ("vars", Rank::RoleVars)] {
            let files = self.files.variables_under(&paths::join(&role.dir, &format!("{sort}/{}", from(sort))))?;
            used.layers.extend(files.into_iter().map(|file| Layer::new(rank, used.scope, Values::File(file))));
        }
        let exported = used.layers.clone();
        // A parameter's input is given by the file that declares the module.
        let owner = if used.scope == cx.scope { ROOT } else { used.scope };
        let rank = if inclusion.is_some_and(|it| !it.is_static) { Rank::Parameters } else { Rank::Task };
        used.layers.extend(entry.get("vars").map(|vars| Layer::written(rank, owner, vars)));
        if inclusion.is_none() {
            used.layers.push(Layer::written(Rank::Parameters, owner, &own(&|key| key != "role" && !is_keyword(key))));
        }
        let inner = self.in_role(cx, &used, &role);
        for dependency in meta.iter().flat_map(|meta| meta.items_at("dependencies")) {
            let loaded = self.load_role(&inner, dependency, None, is_public)?;
            let inherited = loaded
                .iter()
                .flat_map(|it| &it.layers)
                .filter(|it| matches!(it.rank, Rank::RoleDefaults | Rank::RoleVars));
            let at = used.layers.iter().position(|it| it.scope == used.scope).unwrap_or(0);
            used.layers.splice(at..at, inherited.cloned().collect::<Vec<_>>());
            used.dependencies.extend(loaded);
        }
        self.shared.extend(exported.into_iter().filter(|_| is_public));
        if let Some(path) = self.files.named(&paths::join(&role.dir, &format!("handlers/{}", from("handlers")))) {
            let mut inner = self.in_role(cx, &used, &role);
            inner.open_files.push(path.clone());
            self.add_handlers(&inner, self.files.yaml(&path)?.items())?;
        }
        Ok(Some(used))
    }

    fn in_role(&mut self, cx: &Context, used: &RoleUse, role: &Rc<Role>) -> Context {
        let kept = used.entry.entries().iter().filter(|(key, _)| key != "vars").cloned().collect();
        let mut inner = self.entered(cx, &used.entry.with(Content::Map(kept)), Rank::Task);
        inner.layers.extend(used.layers.iter().cloned());
        Context { role: Some(role.clone()), ..inner }
    }

    pub(super) fn run_role(&mut self, cx: &Context, used: &RoleUse) -> Carried<()> {
        let role = match &used.role {
            Ok(role) => role,
            Err(reason) => {
                let cx = self.entered(cx, &used.entry, Rank::Task);
                self.stop(&cx, "missing role", reason);
                return Ok(());
            }
        };
        let mut inner = self.in_role(cx, used, role);
        for dependency in &used.dependencies {
            self.run_role(&inner, dependency)?;
        }
        let ((identity, runs_once), runs) = (&used.identity, self.gate(&inner).whole());
        for (_, ran) in self.tried_roles.iter().filter(|(tried, _)| *runs_once && tried == identity) {
            inner = inner.only_if(ran.clone().map(Expr::negated));
        }
        self.tried_roles.push((identity.clone(), runs));
        if let Err(reason) = self.check_accepted(&used.entry.place()) {
            inner = inner.only_if(Err(reason));
        }
        let file = self.files.named(&paths::join(&role.dir, &format!("tasks/{}", used.tasks_from)));
        if file.is_none() && used.tasks_from != "main" {
            self.stop(&inner, &role.name, &format!("the role has no tasks `{}`", used.tasks_from));
        }
        let module = Context { scope: used.scope, ..inner.clone() };
        file.map_or(Ok(()), |file| self.task_file(&module, &file))?;
        if used.scope != cx.scope {
            self.project.add_module(used.scope, &inner);
        }
        Ok(())
    }
}
