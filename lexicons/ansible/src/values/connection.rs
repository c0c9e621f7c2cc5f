//! The variables that tell a task how its host is reached, where nothing sets them.

use super::expr::{Expr, MACHINE_NAME};
use crate::Carried;
use crate::read::inventory::LOCAL;
use crate::read::patterns::is_localhost;
use crate::walk::{Context, Converter};

impl Converter {
    /// None for any other variable, and within `hostvars`, which lacks these.
    pub(super) fn connection_variable(&mut self, cx: &Context, name: &str) -> Option<Carried<Expr>> {
        let spelled = name.strip_prefix("ansible_").filter(|_| !cx.is_other_host)?;
        let short = spelled.trim_start_matches("ssh_");
        if spelled == "connection" {
            return Some(self.connection_plugin(cx));
        } else if !crate::is_among(short, "host user port") {
            return None;
        }
        let other_spelling = format!("ansible_{}{short}", if short == spelled { "ssh_" } else { "" });
        let value = match short {
            _ if !self.resolving.contains(&other_spelling) => self.variable(cx, &other_spelling, true),
            "host" => Ok(self.host_name(cx)),
            "user" => match cx.keyword("remote_user").or(cx.keyword("user")).or(self.settings.get("remote_user")) {
                Some(node) => self.value(cx, &node.clone(), name),
                None => Ok(Expr::Undefined(name.into())),
            },
            _ => Ok(Expr::Undefined(name.into())),
        };
        Some(value.map(|it| if it == Expr::Undefined(other_spelling) { Expr::Undefined(name.into()) } else { it }))
    }

    fn connection_plugin(&mut self, cx: &Context) -> Carried<Expr> {
        if let Some(delegate) = cx.keyword("delegate_to") {
            return match delegate.text().is_some_and(|name| is_localhost(&name)) {
                true => Ok("local".into()),
                false => Err("`ansible_connection` of a delegate is not known; set it in the task's `vars`".into()),
            };
        }
        let chosen = cx.keyword("connection").or(self.settings.get("transport")).cloned();
        let chosen = chosen.map_or(Ok("ssh".into()), |node| self.value(cx, &node, "connection"))?;
        Ok(match cx.hosts.iter().filter(|host| self.inventory.hosts[**host].is_implicit).count() {
            0 => chosen,
            _ if cx.hosts.len() == 1 => "local".into(),
            _ => Expr::choose(MACHINE_NAME.binary("==", LOCAL), "local".into(), chosen),
        })
    }
}
