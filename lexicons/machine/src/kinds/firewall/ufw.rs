use lectern_sdk::{Json, Result, json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CHANGE_FIREWALL, Firewall, check_connection};
use crate::context::{Context, fields, only_declared};
use crate::draft::Draft;
use crate::names::member;
use crate::objects::shared;
use crate::resource::Resource;

/// Whether the firewall ufw runs, and what it does where no `ufw_rule` matches. Unset fields are left as they are.
#[derive(Deserialize, JsonSchema)]
pub struct Ufw {
    /// Whether it runs, now and after a boot. Depend on the rule that allows SSH.
    enabled: Option<bool>,
    /// What becomes of connections to the machine.
    incoming: Option<Policy>,
    /// What becomes of connections from the machine.
    outgoing: Option<Policy>,
    /// What becomes of connections through the machine.
    routed: Option<Policy>,
    /// How much it logs. `on` is any level.
    logging: Option<Logging>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Policy {
    Allow,
    Deny,
    Reject,
}

#[derive(PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Logging {
    Off,
    On,
    Low,
    Medium,
    High,
    Full,
}

const CLASS: &str = "firewalls";
const SETTINGS: [&str; 5] = ["enabled", "incoming", "outgoing", "routed", "logging"];

/// Whether it runs, or would after a boot.
fn is_on(firewall: &Firewall) -> bool {
    firewall.is_running || firewall.setting("ENABLED") == "yes"
}

fn turn_off(cx: &Context, firewall: &Firewall) -> Draft {
    let mut draft = Draft::default();
    if draft.compare(cx, "firewall", is_on(firewall).then(|| json!({"enabled": true})), None) {
        draft.effect(CHANGE_FIREWALL.step().text("enabled", "no"));
    }
    draft
}

fn argument(value: &Json) -> Option<&str> {
    value.as_str().or(value.as_bool().map(|enabled| if enabled { "yes" } else { "no" }))
}

impl Ufw {
    fn found(&self, firewall: &Firewall) -> Json {
        let policy = |chain| match firewall.setting(&format!("DEFAULT_{chain}_POLICY")) {
            "accept" => "allow",
            "drop" => "deny",
            other => other,
        };
        let (level, fully_on) =
            (firewall.setting("LOGLEVEL"), firewall.is_running && firewall.setting("ENABLED") == "yes");
        json!({
            "enabled": if self.enabled == Some(true) { fully_on } else { is_on(firewall) },
            "incoming": policy("INPUT"),
            "outgoing": policy("OUTPUT"),
            "routed": policy("FORWARD"),
            "logging": if self.logging == Some(Logging::On) && level != "off" { "on" } else { level },
        })
    }
}

impl Resource for Ufw {
    const NAME: &'static str = "ufw";

    fn manifest() -> Json {
        json!({"outputs": {}})
    }

    fn claims(&self, _: &Context) -> Result<Vec<String>> {
        // Several resources may each give it some settings.
        Ok(Vec::new())
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        let (firewall, name) = (Firewall::observe(cx, "").await?, member(CLASS, "ufw"));
        firewall.require(cx)?;
        if cx.absent {
            cx.objects.remove(name);
            return Ok(turn_off(cx, &firewall));
        }
        let values =
            [json!(self.enabled), json!(self.incoming), json!(self.outgoing), json!(self.routed), json!(self.logging)];
        let kept =
            |at: usize| if cx.subject.ignores(&format!("/{}", SETTINGS[at])) { Json::Null } else { values[at].clone() };
        let after = fields::<5>(std::array::from_fn(|at| (SETTINGS[at], kept(at))));
        let wanted: Vec<_> = SETTINGS.into_iter().filter_map(|field| Some((field, argument(&after[field])?))).collect();

        let mut draft = Draft { is_new: after["enabled"] == true && !is_on(&firewall), ..Draft::default() };
        let mut object = shared(draft.is_new);
        object.sets.extend(wanted.iter().map(|(field, value)| (field.to_string(), value.to_string())));
        cx.objects.hold(name, object);
        let before = firewall.is_installed.then(|| only_declared(self.found(&firewall), &after));
        if draft.compare(cx, "firewall", before, Some(after.clone())) {
            // Even a harmless setting has ufw load all its files again.
            let deciding = wanted.iter().filter(|(field, _)| SETTINGS[..3].contains(field));
            check_connection(cx, |command| deciding.fold(command, |it, (field, value)| it.text(field, *value))).await?;
            let step = CHANGE_FIREWALL.step().flag("check", true);
            draft.effect(wanted.iter().fold(step, |step, (field, value)| step.text(field, *value)));
        }
        // After the rules of the same batch.
        Ok(Draft { turns: 1, ..draft })
    }

    async fn release(&self, cx: &Context<'_>) -> Result<Draft> {
        match cx.objects.released_members(CLASS).is_empty() {
            true => Ok(Draft::default()),
            false => Ok(turn_off(cx, &Firewall::observe(cx, "").await?)),
        }
    }
}
