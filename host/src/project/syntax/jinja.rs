//! Computes expressions whose references have been looked up.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use base64::Engine;
use minijinja::value::Object;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, UndefinedBehavior, Value as Jinja};

use super::jinja_values::{describe, from_json, to_json};
use super::{ansible_filters, conditions};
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
    conditions::add_to(&mut environment);
    ansible_filters::add_to(&mut environment);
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
    crate::project::ansible::effort::restart();
    let argument = |json: &Option<&Json>| (json.map_or(Jinja::UNDEFINED, from_json), AtomicBool::new(false));
    let arguments = Arc::new(Arguments(arguments.iter().map(argument).collect()));
    let result = evaluate(program, Jinja::from_dyn_object(arguments.clone()))
        .map_err(|error| describe(&error))
        .and_then(|value| to_json(&value));
    Computation { result, used: arguments.0.iter().map(|(_, used)| used.load(Ordering::Relaxed)).collect() }
}

fn evaluate(program: &str, arguments: Jinja) -> Result<Jinja, Error> {
    let (instructions, blocks, mut text) = (conditions::compile(program)?, Default::default(), String::new());
    let mut output = minijinja::machinery::make_string_output(&mut text);
    let (value, _) =
        minijinja::machinery::eval(&ENVIRONMENT, &instructions, arguments, &blocks, &mut output, AutoEscape::None)?;
    Ok(value.unwrap_or_default())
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
