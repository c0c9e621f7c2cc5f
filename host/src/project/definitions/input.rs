//! The type of a module's input.

use crate::model::{Json, Result, Value};
use crate::project::syntax::json::{scalar_text, type_name};
use crate::project::syntax::source::Spot;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ValueType {
    String,
    Number,
    Integer,
    Boolean,
    List,
    Map,
    Any,
}

#[derive(Clone, Copy)]
pub struct InputType {
    pub value_type: ValueType,
    /// Its default is null, so it may be null.
    pub nullable: bool,
}

impl ValueType {
    pub const ALL: [Self; 7] =
        [Self::String, Self::Number, Self::Integer, Self::Boolean, Self::List, Self::Map, Self::Any];

    pub fn name(self) -> &'static str {
        match self {
            Self::String => "string",
            Self::Number => "number",
            Self::Integer => "integer",
            Self::Boolean => "boolean",
            Self::List => "list",
            Self::Map => "map",
            Self::Any => "any",
        }
    }
}

impl InputType {
    pub fn accept(self, given: Value, label: &str, spot: &Spot) -> Result<Value> {
        let fits = match (self.value_type, &given.json) {
            _ if given.is_unknown_at("") => true,
            (ValueType::Any, _) => true,
            (_, Json::Null) => self.nullable,
            (ValueType::String, json) if scalar_text(json).is_some() => {
                return Ok(Value { json: scalar_text(json).into(), ..given });
            }
            (ValueType::Integer, Json::Number(number)) => !number.as_str().contains(['.', 'e', 'E']),
            (ValueType::Number, Json::Number(_))
            | (ValueType::Boolean, Json::Bool(_))
            | (ValueType::List, Json::Array(_))
            | (ValueType::Map, Json::Object(_)) => true,
            _ => false,
        };
        let problem =
            || format!("`{label}` has the type {}, but this is {}", self.value_type.name(), type_name(&given.json));
        if fits { Ok(given) } else { Err(spot.problem(problem())) }
    }
}
