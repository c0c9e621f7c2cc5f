//! Owner, group and mode. Only those that are declared are compared or set.

use std::collections::BTreeMap;

use lectern_sdk::{Input, Json, json};

use super::Stat;
use crate::context::{Context, fields};
use crate::fields::{Account, Mode};
use crate::script::Parameter::Text;
use crate::script::{Access, Script, Step, shell};

pub const SET_ATTRIBUTES: Script = Script {
    name: "set-attributes",
    description: "set the owner and mode of a file",
    access: Access::Write,
    parameters: &[Text("path"), Text("owner"), Text("group"), Text("mode")],
    text: shell!("lib/attributes", "set-attributes"),
};

#[derive(Clone, Default)]
pub struct Attributes {
    pub owner: Option<Input<Account>>,
    pub group: Option<Input<Account>>,
    pub mode: Option<Input<Mode>>,
}

impl Attributes {
    pub fn new(owner: &Option<Input<Account>>, group: &Option<Input<Account>>, mode: &Option<Input<Mode>>) -> Self {
        Self { owner: owner.clone(), group: group.clone(), mode: mode.clone() }
    }

    pub fn mode(bits: u32) -> Self {
        Self { mode: Some(Input::Known(Mode(bits))), ..Self::default() }
    }

    pub fn has_accounts(&self) -> bool {
        self.owner.is_some() || self.group.is_some()
    }

    pub fn is_empty(&self) -> bool {
        !self.has_accounts() && self.mode.is_none()
    }

    /// Without those that `lifecycle.ignore` leaves alone.
    pub fn managed(&self, cx: &Context, exists: bool) -> Self {
        Self {
            owner: cx.managed("/owner", &self.owner, exists),
            group: cx.managed("/group", &self.group, exists),
            mode: cx.managed("/mode", &self.mode, exists),
        }
    }

    pub fn wanted(&self) -> Json {
        fields([("owner", json!(self.owner)), ("group", json!(self.group)), ("mode", json!(self.mode))])
    }

    /// The same fields as `wanted`, as they are, with accounts spelled as they were declared.
    pub fn found(&self, stat: &Stat) -> Json {
        let account = |wanted: &Input<Account>, [number, name]: &[String; 2]| {
            let numeric = wanted.known().is_some_and(|wanted| wanted.parse::<u32>().is_ok());
            json!(if numeric || name == "UNKNOWN" { number } else { name })
        };
        let fields = [
            ("owner", self.owner.as_ref().map(|owner| account(owner, &stat.owner))),
            ("group", self.group.as_ref().map(|group| account(group, &stat.group))),
            ("mode", self.mode.as_ref().map(|_| json!(Mode(stat.mode)))),
        ];
        fields.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }

    /// What is set, so that the host can tell when two resources disagree.
    pub fn settings(&self) -> BTreeMap<String, String> {
        let account = |name: &str, number: &str, account: &Option<Input<Account>>| {
            let account = account.as_ref()?.known()?;
            Some((if account.parse::<u32>().is_ok() { number } else { name }.into(), account.to_string()))
        };
        let mode = self.mode.as_ref().and_then(Input::known).map(|mode| ("mode".into(), format!("{:o}", mode.0)));
        [account("owner", "uid", &self.owner), account("group", "gid", &self.group), mode]
            .into_iter()
            .flatten()
            .collect()
    }

    pub fn fill(&self, step: Step) -> Step {
        step.input("owner", &self.owner).input("group", &self.group).input("mode", &self.mode)
    }
}
