use lectern_sdk::{Input, Json, Result, json, unknown};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::accounts::Accounts;
use crate::context::{Context, fields, only_declared};
use crate::draft::Draft;
use crate::fields::Account;
use crate::names::member;
use crate::resource::Resource;
use crate::script::Parameter::Text;
use crate::script::{Access, Script, shell};

pub const SET_GROUP: Script = Script {
    name: "set-group",
    description: "add or change a group",
    access: Access::Write,
    parameters: &[Text("name"), Text("gid"), Text("system")],
    text: shell!("lib/accounts", "set-group"),
};

pub const REMOVE_GROUP: Script = Script {
    name: "remove-group",
    description: "remove a group",
    access: Access::Write,
    parameters: &[Text("name")],
    text: shell!("lib/accounts", "remove-group"),
};

/// A local group. Its members are set by each `user`.
#[derive(Deserialize, JsonSchema)]
pub struct Group {
    /// The group's name.
    name: Account,
    /// The group's number. Files keep the old number when it changes.
    gid: Option<Input<u32>>,
    /// Gives a new group a number from the system's range.
    #[serde(default)]
    system: bool,
}

fn claim(name: &str) -> String {
    format!("group:{name}")
}

async fn remove(cx: &Context<'_>, name: &str) -> Result<Draft> {
    let before = Accounts::observe(cx, name, false).await?.groups.get(name).map(|group| json!({"gid": group.gid}));
    let mut draft = Draft::default();
    if draft.compare(cx, name, before, None) {
        draft.effect(REMOVE_GROUP.step().text("name", name));
    }
    Ok(draft)
}

/// What its objects are called.
const CLASS: &str = "groups";

impl Resource for Group {
    const NAME: &'static str = "group";
    const RELEASES_FIRST: bool = true;

    fn manifest() -> Json {
        json!({"outputs": {"name": "The group's name.", "gid": "The group's number."}})
    }

    fn claims(&self, _: &Context) -> Result<Vec<String>> {
        Ok(vec![claim(&self.name)])
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        let mut draft = Draft::default();
        if cx.absent {
            draft.absorb(remove(cx, &self.name).await?);
            draft.output("gid", Json::Null);
            // After any users of the same batch, whose primary group it may be.
            draft.turns = 1;
        } else {
            let found = Accounts::observe(cx, &self.name, false).await?.groups.get(&*self.name).map(|group| group.gid);
            let gid = cx.managed("/gid", &self.gid, found.is_some());
            let after = fields([("gid", json!(gid))]);
            draft.is_new = found.is_none();
            if draft.compare(cx, &self.name, found.map(|gid| only_declared(json!({"gid": gid}), &after)), Some(after)) {
                draft.effect(SET_GROUP.step().text("name", &*self.name).input("gid", &gid).flag("system", self.system));
            }
            draft.output("gid", gid.or(found.map(Input::Known)).map_or_else(unknown, |gid| json!(gid)));
        }
        cx.declare(member(CLASS, &self.name), draft.is_new);
        draft.output("name", &*self.name);
        Ok(draft)
    }

    async fn release(&self, cx: &Context<'_>) -> Result<Draft> {
        let mut draft = Draft::default();
        for name in cx.objects.released_members(CLASS) {
            draft.supersede(remove(cx, &name).await?);
        }
        Ok(draft)
    }

    async fn earlier(&self, cx: &Context<'_>) -> Result<()> {
        cx.had_member(CLASS, "name", &self.name);
        Ok(())
    }
}
