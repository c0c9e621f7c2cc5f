//! Renders a template.

use std::collections::BTreeSet;

use super::interpreter::{Interpreter, JinjaScope};
use super::template::{HEADER, JinjaFault, JinjaTemplate, has_markers, on_large_stack};
use super::value::{Py, PyResult};

impl JinjaTemplate {
    /// Also gives the names of the variables that were asked for.
    pub fn render(
        &self,
        variable: &(dyn Fn(&str) -> Option<PyResult> + Sync),
    ) -> (Result<String, JinjaFault>, BTreeSet<String>) {
        let text = &self.files[0].text;
        if !has_markers(text) && !text.starts_with(HEADER) {
            return (Ok(text.clone()), BTreeSet::new());
        }
        on_large_stack(|| {
            let trees = match (0..self.files.len()).map(|file| self.parse(file)).collect::<Result<Vec<_>, _>>() {
                Ok(trees) => trees,
                Err(fault) => return (Err(fault), BTreeSet::new()),
            };
            let mut interpreter = Interpreter::new(self, &trees, variable);
            let result = interpreter.run().and_then(|result| finish(&result, text));
            let (file, offset) = interpreter.failed_at.unwrap_or_default();
            (result.map_err(|reason| self.fault(file, offset, reason)), interpreter.variables.keys().cloned().collect())
        })
    }
}

/// The value that one expression has in a template.
pub fn evaluate_expression(source: &str, variable: &dyn Fn(&str) -> Option<PyResult>) -> PyResult {
    super::effort::restart();
    let expression = minijinja::machinery::parse_expr(source).map_err(|error| error.to_string())?;
    Interpreter::new(&JinjaTemplate::empty(), &[], variable).evaluate(&expression, &JinjaScope::top(0, None, true))
}

/// Ansible gives text, and only text, as many final line ends as the template has.
fn finish(result: &Py, template: &str) -> PyResult<String> {
    let line_ends = |text: &str| text.len() - text.trim_end_matches('\n').len();
    match result {
        Py::None => Ok(String::new()),
        Py::Text(text) => Ok(format!("{text}{}", "\n".repeat(line_ends(template).saturating_sub(line_ends(text))))),
        _ => result.printed(),
    }
}
