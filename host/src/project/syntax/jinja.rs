//! Computes expressions whose references have been looked up.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use base64::Engine;
use minijinja::value::{Object, ValueKind};
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, Value as Jinja};

use crate::model::Json;
use crate::project::limits;

/// For suggestions.
pub const FILTERS: &str = "abs base64 batch bool capitalize chain default dictsort first float format fromjson \
    groupby indent int items join keys last length lines list lower map max min quote reject rejectattr replace \
    reverse round select selectattr sha256 slice sort split string sum title tojson trim unique upper urlencode \
    values zip";

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_fuel(Some(limits::FUEL));
    environment.set_debug(false);
    environment.remove_global("debug");
    let invalid = |reason: String| Error::new(ErrorKind::InvalidOperation, reason);
    // Jinja's own escapes its result for HTML.
    environment.add_filter("tojson", move |value: Jinja, indent: Option<usize>| {
        let json = to_json(&value).map_err(invalid)?;
        Ok::<_, Error>(if indent.is_some() { format!("{json:#}") } else { json.to_string() })
    });
    environment.add_filter("fromjson", move |text: &str| {
        serde_json::from_str(text).map(|json| from_json(&json)).map_err(|error| invalid(error.to_string()))
    });
    environment.add_filter("base64", |text: &str| base64::engine::general_purpose::STANDARD.encode(text));
    environment.add_filter("sha256", |text: &str| crate::model::sha256(text.as_bytes()));
    environment.add_filter("quote", |text: String| shell_words::quote(&text).into_owned());
    environment.add_filter("keys", |map: Jinja| Ok::<Vec<_>, Error>(map.try_iter()?.collect()));
    environment.add_filter("values", |map: Jinja| -> Result<Vec<_>, Error> {
        map.try_iter()?.map(|key| map.get_item(&key)).collect()
    });
    environment
});

pub fn check_syntax(program: &str) -> Result<(), String> {
    minijinja::machinery::parse_expr(program).map(drop).map_err(|error| describe(&error))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Callable {
    Filter,
    Test,
    Function,
}

impl Callable {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Filter => "filter",
            Self::Test => "test",
            Self::Function => "function",
        }
    }
}

pub struct Computation {
    pub result: Result<Json, String>,
    /// For each argument, whether the program read it.
    pub used: Vec<bool>,
}

pub fn has(sort: Callable, name: &str) -> bool {
    match sort {
        Callable::Filter if FILTERS.split(' ').any(|known| known == name) => true,
        Callable::Function => ENVIRONMENT.globals().any(|(known, _)| known == name),
        _ => run(&format!("_0 is {}", sort.noun()), &[Some(&name.into())]).result == Ok(true.into()),
    }
}

/// Runs a program over `_0`, `_1`…, where none is undefined.
pub fn run(program: &str, arguments: &[Option<&Json>]) -> Computation {
    let argument = |json: &Option<&Json>| (json.map_or(Jinja::UNDEFINED, from_json), AtomicBool::new(false));
    let arguments = Arc::new(Arguments(arguments.iter().map(argument).collect()));
    let result = ENVIRONMENT
        .compile_expression_owned(program.to_owned())
        .and_then(|expression| expression.eval(Jinja::from_dyn_object(arguments.clone())))
        .map_err(|error| describe(&error))
        .and_then(|value| to_json(&value));
    Computation { result, used: arguments.0.iter().map(|(_, used)| used.load(Ordering::Relaxed)).collect() }
}

#[derive(Debug)]
struct Arguments(Vec<(Jinja, AtomicBool)>);

impl Object for Arguments {
    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        let (value, used) = self.0.get(key.as_str()?.strip_prefix('_')?.parse::<usize>().ok()?)?;
        used.store(true, Ordering::Relaxed);
        Some(value.clone())
    }
}

fn describe(error: &Error) -> String {
    error.detail().map_or_else(|| error.kind().to_string(), str::to_owned)
}

fn from_json(json: &Json) -> Jinja {
    match json {
        Json::Null => Jinja::from(()),
        Json::Bool(flag) => Jinja::from(*flag),
        Json::Number(number) => match (number.as_i64(), number.as_i128(), number.as_f64()) {
            (Some(small), ..) => Jinja::from(small),
            (_, Some(large), _) => Jinja::from(large),
            (.., Some(float)) if number.as_str().contains(['.', 'e', 'E']) => Jinja::from(float),
            // As text it keeps its digits, and arithmetic on it fails instead of rounding.
            _ => Jinja::from(number.as_str()),
        },
        Json::String(text) => Jinja::from(text.as_str()),
        Json::Array(list) => list.iter().map(from_json).collect(),
        Json::Object(map) => Jinja::from_pairs(map.iter().map(|(key, part)| (key.as_str(), from_json(part)))),
    }
}

fn to_json(value: &Jinja) -> Result<Json, String> {
    convert(value, &mut { limits::WEIGHT })
}

fn convert(value: &Jinja, budget: &mut usize) -> Result<Json, String> {
    *budget = budget
        .checked_sub(limits::VALUE_WEIGHT + value.as_str().map_or(0, str::len))
        .ok_or_else(|| format!("its result passes the limit of {} MiB", limits::WEIGHT >> 20))?;
    let items = || value.try_iter().map_err(|error| describe(&error));
    Ok(match value.kind() {
        ValueKind::None => Json::Null,
        ValueKind::Bool => value.is_true().into(),
        ValueKind::Number => Json::Number(value.to_string().parse().map_err(|_| "its result is not a finite number")?),
        ValueKind::String => value.to_string().into(),
        ValueKind::Seq | ValueKind::Iterable => {
            items()?.map(|item| convert(&item, budget)).collect::<Result<_, _>>()?
        }
        ValueKind::Map => {
            let field = |key: Jinja| Ok((key.to_string(), convert(&value.get_item(&key).unwrap_or_default(), budget)?));
            Json::Object(items()?.map(field).collect::<Result<_, String>>()?)
        }
        ValueKind::Undefined => return Err("it has no value: a key, an item or an `else` is missing".into()),
        _ => return Err("its result is not data".into()),
    })
}
