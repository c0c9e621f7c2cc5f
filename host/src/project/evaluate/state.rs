//! Evaluates `state.url`.

use super::evaluator::{EvalMode, Evaluator};
use super::outputs::Outputs;
use super::setting;
use crate::model::Problems;
use crate::project::definitions::Definitions;
use crate::project::definitions::frame::EvalFrame;

pub fn state_url(definitions: &Definitions) -> Result<Option<String>, Problems> {
    // A URL that is overridden must not ask for its secrets.
    let is_overridden =
        !definitions.without_secrets && std::env::var_os("LECTERN_STATE").is_some_and(|url| !url.is_empty());
    let Some(node) = definitions.state.as_ref().filter(|_| !is_overridden) else { return Ok(None) };
    let outputs = Outputs::default();
    let mut eval = Evaluator::live(definitions, &outputs);
    let url = setting::secret_text(&mut eval, node, &EvalFrame::default());
    if !url.is_known() && eval.problems.is_empty() && eval.mode == EvalMode::Live {
        eval.fail(node.spot.problem("`state.url` cannot depend on a resource's outputs"));
    }
    // Empty, it means the local state, so that one environment can use a server and another not.
    eval.finish(url.json.as_str().filter(|url| !url.is_empty()).map(str::to_owned))
}
