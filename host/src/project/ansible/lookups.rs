//! `lookup()` in a template. It reads nothing itself: the variable of the function's name lists calls with their results.

use std::rc::Rc;

use super::interpreter::{Interpreter, JinjaScope};
use super::operators::{equal, item};
use super::value::{Py, PyArguments, PyResult};

impl<'a> Interpreter<'a> {
    /// One entry answers any number of equal calls. Several answer one each, in turn.
    pub fn listed_result(&mut self, function: &str, arguments: PyArguments, scope: &Rc<JinjaScope<'a>>) -> PyResult {
        let table = self.look_up(function, scope)?;
        self.charge(table.weight())?;
        let terms = Py::list(arguments.positional)?;
        let options = Py::dict(arguments.named.into_iter().map(|(name, value)| (name.into(), value)))?;
        let mut results = Vec::new();
        for entry in table.items()? {
            let listed = Some(item(&entry, &"options".into())?).filter(|listed| !listed.is_undefined());
            if equal(&item(&entry, &"arguments".into())?, &terms)?
                && equal(&listed.map_or_else(|| Py::dict([]), Ok)?, &options)?
            {
                results.push(item(&entry, &"result".into())?);
            }
        }
        let calls = self.lookups.entry(format!("{function}{}{}", terms.identity()?, options.identity()?)).or_default();
        let turn = if results.len() == 1 { 0 } else { *calls };
        *calls += 1;
        let missing = || format!("the variable `{function}` lists no result for this call; add one under `vars`");
        results.into_iter().nth(turn).ok_or_else(missing)
    }
}
