//! Offers Ansible's filters and tests to `${{ }}`.

use minijinja::value::{Kwargs, Rest, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, Value as Jinja};

use super::jinja_values::{from_json, to_json};
use crate::project::ansible::template::JinjaTemplate;
use crate::project::ansible::value::{Py, PyArguments, PyResult};
use crate::project::ansible::{filters, methods, predicates};

/// Before a name, it chooses Ansible's meaning over an expression's own.
pub const PREFIX: &str = "ansible.builtin.";

/// A name that the environment has already keeps its meaning.
pub fn add_to(environment: &mut Environment<'static>) {
    let free_names = |environment: &Environment, sort: &str, name: &'static str| {
        let check = environment.compile_expression_owned(format!("'{name}' is {sort}"));
        let is_taken = check.and_then(|check| check.eval(())).is_ok_and(|taken| taken.is_true());
        [format!("{PREFIX}{name}")].into_iter().chain((!is_taken).then(|| name.to_owned())).collect::<Vec<_>>()
    };
    for name in filters::names() {
        for spelling in free_names(environment, "filter", name) {
            environment.add_filter(spelling, move |all: Rest<ValueOrKwargs>| {
                call(all, |value, arguments| match filters::apply(name, value, arguments)? {
                    missing if missing.is_undefined() => Ok(Jinja::UNDEFINED),
                    result => Ok(from_json(&result.to_json()?)),
                })
            });
        }
    }
    add_stand_ins(environment);
    for name in predicates::NAMES.split(' ') {
        for spelling in free_names(environment, "test", name) {
            environment.add_test(spelling, move |all: Rest<ValueOrKwargs>| {
                call(all, |value, arguments| predicates::test(name, value, arguments))
            });
        }
    }
}

/// Filters for what Ansible does in other ways, which `lectern import` writes.
fn add_stand_ins(environment: &mut Environment<'static>) {
    let invalid = |reason: String| Error::new(ErrorKind::InvalidOperation, reason);
    environment.add_filter("method", |all: Rest<ValueOrKwargs>| {
        call(all, |value, arguments| {
            let (name, rest) = arguments.positional.split_first().ok_or("`method` needs a method's name")?;
            let passed = PyArguments { positional: rest.to_vec(), named: arguments.named.clone() };
            Ok(from_json(&methods::call(value, name.text()?, &passed)?.to_json()?))
        })
    });
    environment.add_filter("file_mode", |mode: Jinja| match mode.as_i64().filter(|_| mode.is_integer()) {
        Some(number) => Jinja::from(format!("{number:04o}")),
        None => mode,
    });
    environment.add_filter("command_line", move |line: &str| {
        // Ansible knows no comments in a command, so every `#` is hidden from the splitting.
        let words = shell_words::split(&line.replace('#', "\0")).map_err(|error| invalid(error.to_string()))?;
        Ok::<_, Error>(shell_words::join(words.iter().map(|word| word.replace('\0', "#"))))
    });
    environment.add_filter("render_jinja", move |text: &str, vars: Jinja| {
        let (vars, mut template) = (to_json(&vars).map_err(invalid)?, JinjaTemplate::empty());
        let rendered = template
            .add("", text)
            .and_then(|_| template.render(&|name| vars.get(name).map(|value| Py::from_json(value, false))).0);
        rendered.map_err(|fault| invalid(format!("line {} of its Jinja: {}", fault.line, fault.reason)))
    });
}

fn call<T>(all: Rest<ValueOrKwargs>, work: impl Fn(&Py, &PyArguments) -> PyResult<T>) -> Result<T, Error> {
    let convert = |value: &Jinja| match value.is_undefined() {
        true => Ok(Py::Undefined("a key or an item is missing".into())),
        false => Py::from_json(&to_json(value)?, true),
    };
    let run = || {
        let mut arguments = PyArguments::default();
        for value in all.into_values() {
            if !value.is_kwargs() {
                arguments.positional.push(convert(&value)?);
                continue;
            }
            let named = Kwargs::try_from(value).map_err(|error| error.to_string())?;
            for name in named.args() {
                arguments.named.push((name.into(), convert(&named.peek(name).unwrap_or_default())?));
            }
        }
        work(&arguments.positional.remove(0), &arguments)
    };
    run().map_err(|reason| Error::new(ErrorKind::InvalidOperation, reason))
}
