//! Reads where each lexicon comes from, and its limits.

use crate::model::{LexiconSource, Limits};
use crate::project::definitions::frame::EvalFrame;
use crate::project::definitions::lexicon::{LexiconDefinition, LexiconDefinitions};
use crate::project::definitions::scope::check_name;
use crate::project::evaluate::evaluator::Evaluator;
use crate::project::evaluate::setting;
use crate::project::syntax::node::{MapEntry, YamlNode};

const KEYS: [&str; 7] = ["source", "signer", "limits", "config", "endpoints", "env", "files"];

pub fn read(eval: &mut Evaluator, entries: &[MapEntry]) -> LexiconDefinitions {
    let lexicon = |entry: &MapEntry| {
        (entry.key.clone(), LexiconDefinition { entry: entry.clone(), source: lexicon_source(eval, entry) })
    };
    LexiconDefinitions { by_name: entries.iter().map(lexicon).collect() }
}

fn lexicon_source(eval: &mut Evaluator, entry: &MapEntry) -> LexiconSource {
    let (body, frame) = (&entry.value, &EvalFrame::default());
    eval.problems.extend(check_name("a lexicon's name", &entry.key, "", &entry.spot).err());
    body.expect_keys("a lexicon's settings", &KEYS, &mut eval.problems);
    let source = body.get("source").and_then(|node| {
        let source = setting::text(eval, node, frame)?;
        let is_path = !source.contains("://") && !source.starts_with("builtin:");
        Some(if is_path { node.spot.path(&source) } else { source })
    });
    let signer = body.get("signer").and_then(|node| setting::text(eval, node, frame));
    let limits = body.get("limits").map(|node| read_limits(eval, node)).unwrap_or_default();
    LexiconSource { name: entry.key.clone(), source, signer, limits }
}

fn read_limits(eval: &mut Evaluator, node: &YamlNode) -> Limits {
    let (frame, default) = (&EvalFrame::default(), Limits::default());
    node.expect_keys("`limits`", &["memory", "time", "handles", "message"], &mut eval.problems);
    let handles = node.get("handles").and_then(|node| setting::number(eval, node, frame, "a whole number"));
    Limits {
        memory: node.get("memory").and_then(|node| setting::bytes(eval, node, frame)).unwrap_or(default.memory),
        time: node.get("time").and_then(|node| setting::duration(eval, node, frame)).unwrap_or(default.time),
        handles: handles.unwrap_or(default.handles),
        message: node.get("message").and_then(|node| setting::bytes(eval, node, frame)).unwrap_or(default.message),
    }
}
