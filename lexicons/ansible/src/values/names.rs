//! Variables and facts that are read by a name which an expression computes.

use super::expr::{Expr, entry};
use super::interfaces::is_interface;
use super::possible::is_known;
use crate::Carried;
use crate::walk::{Context, Converter};

const MOST_NAMES: usize = 64;

impl Converter {
    /// What `read` gives for `name`. Where that can be one of several, the result chooses from a table of them.
    pub(super) fn by_name(
        &mut self,
        cx: &Context,
        name: &Expr,
        what: &str,
        mut read: impl FnMut(&mut Self, &str) -> Carried<Expr>,
    ) -> Carried<Expr> {
        name.check_writable()?;
        let possible = self.possible(cx, name);
        let names: Option<Vec<_>> = possible.iter().map(|it| it.as_str().filter(|_| is_known(it))).collect();
        let Some(names) = names.filter(|names| (2..=MOST_NAMES).contains(&names.len())) else {
            let only = self.constant_text(cx, name, what)?;
            return read(self, &only);
        };
        let mut entries = Vec::new();
        for name in &names {
            match read(self, name)? {
                Expr::Undefined(_) => {}
                value => entries.push((*name, value.check_writable().map(|()| value)?)),
            }
        }
        if entries.is_empty() {
            return Ok(Expr::Undefined(names[0].into()));
        }
        self.note(cx, format!("{what} is computed, so a table holds the values for the names that it can have now"));
        Ok(Expr::map(entries).part(name.clone()))
    }

    /// `hostvars[host][name]`.
    pub(super) fn host_variable_named(&mut self, cx: &Context, host: Expr, name: &Expr) -> Carried<Expr> {
        if host == self.host_name(cx) && self.chooses_interface(cx, name) {
            return Ok(self.chosen_interface(cx, name.clone()));
        }
        self.by_name(cx, name, "a key of `hostvars`", |this, name| this.host_variable(cx, host.clone(), name))
    }

    /// `ansible_facts[name]`, of this host or another.
    pub(super) fn fact_named(&mut self, cx: &Context, host: Option<Expr>, name: &Expr) -> Carried<Expr> {
        let variable = Expr::fill("ansible_@", [name.clone()]);
        if host.is_none() && self.chooses_interface(cx, &variable) {
            return Ok(self.chosen_interface(cx, variable));
        }
        self.by_name(cx, name, "a fact's name", |this, name| match &host {
            Some(host) => this.host_variable(cx, host.clone(), &format!("ansible_{name}")),
            None if name.starts_with("getent_") => this.variable(cx, name, true),
            None if name == "packages" => this.variable(cx, super::facts::PACKAGES, true),
            None if name == "services" => this.variable(cx, super::facts::SERVICES, true),
            None => this.fact(cx, &format!("ansible_{name}")),
        })
    }

    /// Whether it is computed, and can only be that of an interface's fact.
    fn chooses_interface(&self, cx: &Context, name: &Expr) -> bool {
        if name.literal().is_some() || name.check_writable().is_err() {
            return false;
        }
        let is_default = |it: &Expr| matches!(self.bindings.behind(it), Expr::Output(_, "default_interface"));
        let possible = self.possible(cx, name);
        name.any(&mut |it| is_default(it))
            || (!possible.is_empty() && possible.iter().all(|it| it.as_str().is_some_and(is_interface)))
    }

    /// `key in whole`, which may be facts or `hostvars`.
    pub(super) fn contained(&mut self, cx: &Context, key: Expr, whole: Expr) -> Carried<Expr> {
        match &whole {
            Expr::HostVars(None) => {
                let hosts = self.inventory.hosts.iter().filter(|host| !host.is_implicit);
                Ok(key.binary("in", hosts.map(|host| host.name.as_str()).collect::<Vec<_>>()))
            }
            Expr::Record(name, fields) if key.literal().is_none_or(|key| entry(fields, &key).is_none()) => {
                match key.literal().and_then(|key| self.further_field(cx, name, &key)) {
                    Some(value) => self.defined(cx, &value?),
                    None => Ok(key.binary("in", whole)),
                }
            }
            Expr::Facts(_) | Expr::HostVars(_) | Expr::Record(..) => {
                let value = self.part(cx, whole, key)?;
                self.defined(cx, &value)
            }
            _ => Ok(key.binary("in", whole)),
        }
    }
}
