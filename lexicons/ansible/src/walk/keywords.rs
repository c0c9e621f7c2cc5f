//! The keywords that say as whom, where and how a task runs.

use lectern_sdk::Json;

use super::tasks::Action;
use super::{Context, Converter};
use crate::read::inventory::LOCAL;
use crate::read::patterns::is_localhost;
use crate::read::yaml::Node;
use crate::values::expr::{Expr, MACHINE_NAME, NULL, entry};
use crate::values::possible::{as_flag, as_text, is_known};
use crate::{Carried, is_among};

/// Those that do the same in check mode, and `lineinfile`, which then becomes a probe.
const CHECKED_MODULES: &str = "stat slurp find getent package_facts service_facts assert fail debug lineinfile";

impl Converter {
    pub(super) fn check_keywords(&mut self, cx: &Context, task: &Node) -> Carried<()> {
        let module = Action::of(task)?.module;
        if let Some(key) =
            ["module_defaults", "become_flags", "become_exe"].iter().find(|key| cx.keyword(key).is_some())
        {
            return Err(format!("`{key}` has no counterpart"));
        } else if self.switch(cx, cx.keyword("check_mode"))? && !is_among(&module, CHECKED_MODULES) {
            return Err(format!("`check_mode: true` has no counterpart for `{module}`"));
        }
        let is_detached = self.is_detached(cx, task)?;
        if is_detached && !is_among(&module, "command shell") {
            return Err("only a command can be left running in the background".into());
        }
        let limit = task.get("async").filter(|_| !is_detached);
        if let Some(node) = cx.keyword("throttle").or(limit).or(task.get("remote_user")) {
            self.report.note(&node.place(), "this keyword is not carried over");
        }
        Ok(())
    }

    /// Whether Ansible starts the task and goes on.
    pub fn is_detached(&mut self, cx: &Context, task: &Node) -> Carried<bool> {
        let (Some(limit), Some(poll)) = (task.get("async"), task.get("poll")) else { return Ok(false) };
        let (limit, poll) = (self.value(cx, limit, "async")?, self.value(cx, poll, "poll")?);
        let has_limit = self.constant(cx, &limit).is_none_or(|it| as_text(&it) != "0");
        Ok(has_limit && self.constant_text(cx, &poll, "`poll`")? == "0")
    }

    /// Ansible connects to a host that is not in the inventory by its name, so that becomes a machine.
    fn admit_outsider(&mut self, cx: &Context, name: &str) -> Carried<()> {
        let is_address = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        let is_taken = name == LOCAL || self.inventory.groups.iter().any(|it| self.inventory.tag(it) == name);
        if !is_address || is_taken || is_localhost(name) || self.adds_hosts {
            return Err(format!("`delegate_to` names \"{name}\", which is not in the inventory"));
        }
        self.note(cx, format!("`{name}` is not in the inventory, so it became a machine without tags"));
        if self.outsiders.iter().all(|(known, ..)| known != name) {
            self.outsiders.push((name.into(), cx.place.clone(), cx.hosts.first().copied()));
        }
        Ok(())
    }

    /// This comes last, so that no pattern of a play matches them.
    pub(super) fn add_outsiders(&mut self) {
        for (name, place, member) in std::mem::take(&mut self.outsiders) {
            let host = self.inventory.add_outsider(name, place);
            for setting in ["user", "port"] {
                let value = member.and_then(|member| self.logins.get(&(member, setting))).cloned();
                self.logins.extend(value.map(|value| ((host, setting), value)));
            }
        }
    }

    /// Whether the task uses sudo, and the user that it becomes if that is not root.
    pub fn privilege(&mut self, cx: &Context) -> Carried<(Expr, Option<Expr>)> {
        let mut setting = |name: &str, older: &str, default: Expr| -> Carried<Expr> {
            let node = cx.keyword(name).or(cx.keyword(older)).or(self.settings.get(name)).cloned();
            let keyword = node.map_or(Ok(default), |node| self.value(cx, &node, name))?;
            // A variable wins over the keyword.
            let value = match self.variable(cx, &format!("ansible_{name}"), true)? {
                Expr::Undefined(_) => keyword,
                set if self.bindings.may_be_missing(&set) => Expr::choose(set.clone().test("none"), keyword, set),
                set => set,
            };
            value.check_writable().map(|()| value)
        };
        let (sudo, user) =
            (setting("become", "sudo", false.into())?, setting("become_user", "sudo_user", "root".into())?);
        let method = setting("become_method", "", "sudo".into())?;
        let sudo = match self.possible(cx, &sudo).iter().map(as_flag).collect::<Vec<_>>()[..] {
            [Some(flag)] if !sudo.uses_item() => flag.into(),
            _ => sudo.filter("bool", []),
        };
        if sudo == false.into() {
            return Ok((sudo, None));
        } else if self.possible(cx, &method) != ["sudo"] {
            self.note(cx, "`become_method` is not carried over; Lectern uses sudo");
        }
        let is_root = self.possible(cx, &user) == ["root"] && !user.uses_item();
        Ok((sudo.clone(), (!is_root).then(|| Expr::choose(sudo, user, NULL))))
    }

    /// The keys that say where and how a task runs.
    pub(super) fn placement(&mut self, cx: &Context) -> Carried<Vec<(&'static str, Expr)>> {
        let mut keys = Vec::new();
        let constant = |this: &mut Self, key: &str| -> Carried<Option<Json>> {
            let Some(node) = cx.keyword(key) else { return Ok(None) };
            let value = this.value(cx, node, key)?;
            this.constant(cx, &value).map(Some).ok_or_else(|| format!("`{key}` must be known before the run"))
        };
        let connection = match cx.layers.iter().rev().find_map(|layer| entry(layer.entries(), "ansible_connection")) {
            Some(node) => node.text(),
            None => constant(self, "connection")?.as_ref().map(as_text),
        };
        let is_local = |host: &usize| is_localhost(&self.inventory.hosts[*host].name);
        match (cx.keyword("delegate_to"), connection.as_deref()) {
            (Some(node), _) => {
                let target = self.value(cx, node, "")?;
                target.check_writable()?;
                // With `omit`, the task stays on its machine.
                let target = match self.possible(cx, &target).contains(&Json::Null) {
                    true => Expr::choose(target.clone().test("none"), MACHINE_NAME, target),
                    false => target,
                };
                let is_local = self.possible(cx, &target).iter().all(|it| is_localhost(&as_text(it)));
                let is_listed = |name: &Json| {
                    !is_known(name)
                        || self.inventory.hosts.iter().any(|host| *name == *host.name || *name == *host.machine())
                };
                let mut unlisted = self.possible(cx, &target);
                // An empty name is a setting to fill in, which Lectern asks for once the task is due.
                unlisted.retain(|name| !is_local && !is_listed(name) && name != "");
                unlisted.iter().try_for_each(|name| self.admit_outsider(cx, name.as_str().unwrap_or_default()))?;
                if target.uses_item() {
                    self.note(cx, "items that are delegated to different machines run at the same time");
                }
                keys.push(("run_on", if is_local { "local".into() } else { target }));
            }
            (_, Some("local")) if !cx.hosts.iter().all(is_local) => keys.push(("run_on", "local".into())),
            (_, None | Some("local" | "ssh" | "smart" | "paramiko")) => {}
            (_, Some(other)) => return Err(format!("the connection `{other}` has no counterpart")),
        }
        if self.switch(cx, cx.keyword("run_once"))? {
            keys.push(("once", true.into()));
            if cx.keyword("serial").is_some() && cx.hosts.len() > 1 {
                self.note(
                    cx,
                    "this runs once, where Ansible runs it in each batch of `serial`, and every machine gets this \
                     far before any goes on",
                );
            }
        } else if let Some(serial) = constant(self, "serial")?.filter(|serial| *serial != 0 && cx.hosts.len() > 1) {
            let batch = serial.get(0).unwrap_or(&serial).clone();
            if let Some(node) = cx.keyword("serial") {
                self.report.note(
                    &node.place(),
                    "a rollout takes the machines in the order of their names, has one size of batch, and counts \
                     `max_fail_percentage` over all machines",
                );
            }
            let failures = constant(self, "max_fail_percentage")?
                .map(|share| ("max_failures", format!("{}%", as_text(&share)).into()));
            keys.push(("rollout", Expr::map([("serial", batch.into())].into_iter().chain(failures))));
        }
        keys.extend(
            constant(self, "timeout")?.filter(|it| *it != 0).map(|it| ("timeout", format!("{}s", as_text(&it)).into())),
        );
        Ok(keys)
    }
}
