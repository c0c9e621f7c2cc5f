//! A value that was worked out for the current machine, as another machine can read it.

use super::bindings::ROOT;
use super::expr::{Address, Expr, MACHINE_NAME};
use crate::walk::Converter;

impl Converter {
    /// What `value` is on `host`. None if it reads a task's result, since only facts can be read from anywhere.
    pub(super) fn as_on(&self, host: usize, value: &Expr) -> Option<Expr> {
        let machine = self.inventory.hosts[host].machine();
        let each = |entries: &[(String, Expr)]| -> Option<Vec<_>> {
            entries.iter().map(|(key, part)| Some((key.clone(), self.as_on(host, part)?))).collect()
        };
        Some(match value {
            Expr::Bound(index) if self.bindings.sources(value).machine => {
                let named = &self.bindings.all[*index].value;
                Some(self.as_on(host, named)?).filter(|it| it != named).unwrap_or_else(|| value.clone())
            }
            _ if *value == MACHINE_NAME => machine.into(),
            Expr::Name("machine.vars") => Expr::map(self.machine_vars.get(&host).cloned().unwrap_or_default()),
            Expr::Name(name) if name.starts_with("machine.") => return None,
            Expr::Output(Address { id, .. }, _) if id.starts_with("instances.") => value.clone(),
            Expr::Output(Address { scope: ROOT, id }, output) if self.gatherers.iter().any(|it| it.id == *id) => {
                Expr::Output(Address { scope: ROOT, id: format!("instances.{id}['{machine}']") }, output)
            }
            Expr::Output(..) | Expr::Changed(_) | Expr::Results(..) => return None,
            Expr::Map(entries) => Expr::Map(each(entries)?),
            Expr::Record(name, fields) => Expr::Record(name.clone(), each(fields)?),
            Expr::Op(op, operands) => {
                Expr::Op(op.clone(), operands.iter().map(|it| self.as_on(host, it)).collect::<Option<_>>()?)
            }
            other => other.clone(),
        })
    }
}
