//! Compares an effect with the one that was approved, as far as its gaps allow.

use serde_json::json;

use crate::engine::invoke::value_difference::first_difference;
use crate::model::{Json, Key, PathSegment, Value, spanned_segments};

/// `places` holds, for each earlier effect of the fresh change, the position of the approved one that covers it.
pub(super) fn difference(approved: &Value, fresh: &Value, places: &[usize], key: &Key) -> Option<String> {
    if approved.json.get("gaps").is_none() {
        return first_difference(approved, fresh, key);
    }
    let (mut approved, mut fresh) = (approved.clone(), fresh.clone());
    // Effects may have been left out, so the same number can mean another source.
    for source in fresh.json.get_mut("gaps").and_then(Json::as_object_mut).into_iter().flat_map(|it| it.values_mut()) {
        if let Some(effect) = source.get_mut("effect") {
            *effect = json!(effect.as_u64().and_then(|position| places.get(position as usize)));
        }
    }
    let gaps = approved.json["gaps"].as_object().into_iter().flatten();
    let closed = gaps.filter(|(at, source)| source.is_null() && fresh.json["gaps"].get(at).is_none());
    for at in closed.map(|(at, _)| at.clone()).collect::<Vec<_>>() {
        if open_shape(&mut approved, &mut fresh, &at).is_none() {
            return Some("/path".into());
        }
    }
    first_difference(&approved, &fresh, key)
}

/// Makes the wildcards of a gap over several segments unknown, if the fresh path fits them.
fn open_shape(approved: &mut Value, fresh: &mut Value, at: &str) -> Option<()> {
    let (shape, path) = (approved.json["path"].as_array()?, fresh.json.get_mut("path")?.as_array_mut()?);
    for i in spanned_segments(at, shape.len())? {
        let segment = path.get(i)?.as_str().filter(|segment| !segment.is_empty());
        match PathSegment::of_shape(shape[i].as_str()?) {
            PathSegment::Known(_) => continue,
            PathSegment::Any => _ = segment?,
            PathSegment::WithVerb(verb) => _ = segment?.split_once(':').filter(|(_, given)| *given == verb)?,
            PathSegment::Rest => segment.map(drop).map(|()| path.truncate(i + 1))?,
        }
        approved.unknown.insert(format!("/path/{i}"));
    }
    let gaps = approved.json["gaps"].as_object_mut()?;
    gaps.remove(at);
    if gaps.is_empty() {
        approved.json.as_object_mut()?.remove("gaps");
    }
    Some(())
}
