use std::borrow::Cow;

use lectern_sdk::{Input, Json, Problem, Result, json};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use crate::context::{Context, fields};
use crate::draft::Draft;
use crate::fields::{Several, Text};
use crate::resource::Resource;

/// Conditions that must hold. One that is false fails the plan. One that is not known yet is checked during the
/// apply, before what depends on it.
#[derive(Deserialize, JsonSchema)]
pub struct Assert {
    /// A condition such as `${{ facts.memory_mb >= 2048 }}`, or a list of them.
    that: Input<Conditions>,
    /// What to say when one is false.
    message: Option<Input<Text>>,
}

#[derive(Deserialize)]
struct Conditions(Several<Input<bool>>);

impl JsonSchema for Conditions {
    fn schema_name() -> Cow<'static, str> {
        "Conditions".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["boolean", "array"], "items": {"type": "boolean"}})
    }
}

impl Resource for Assert {
    const NAME: &'static str = "assert";
    const TRACKS_OBJECTS: bool = false;
    const SECRET_FIELDS: &'static [&'static str] = &["/that", "/message"];

    fn manifest() -> Json {
        json!({"outputs": {}})
    }

    fn claims(&self, _: &Context) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn is_uncertain(&self, cx: &Context) -> bool {
        cx.subject.desired().has_unknown("/that")
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        let (mut draft, desired) = (Draft::default(), cx.subject.desired());
        if cx.absent {
            return Ok(draft);
        }
        let conditions = self.that.known().map_or(&[][..], |Conditions(all)| &all.0);
        if let Some(position) = conditions.iter().position(|condition| *condition == Input::Known(false)) {
            let message = match self.message.as_ref().and_then(Input::known) {
                Some(_) if desired.has_sensitive("/message") => ", and its message is sensitive".into(),
                Some(message) => format!(": {message}"),
                None => String::new(),
            };
            let field = if desired.json["that"].is_array() { format!("/that/{position}") } else { "/that".into() };
            return Err(Problem::invalid(format!("the assertion is false{message}")).field(field));
        }
        if cx.uncertain {
            let declared = desired.marked();
            draft.look("assertion", fields(["that", "message"].map(|field| (field, declared[field].clone()))));
        }
        Ok(draft)
    }
}
