//! The order of a plan's changes, drawn left to right.

use std::collections::HashMap;

use super::{class, text};
use crate::model::PlanChange;
use crate::view::line::{Tone, sign};
use crate::view::terminal::shorten;

const WIDTH: usize = 220;
const HEIGHT: usize = 44;
const COLUMN: usize = WIDTH + 60;
const ROW: usize = HEIGHT + 14;
const LABEL: usize = 24;

pub fn svg(changes: &[PlanChange]) -> String {
    // A change follows those that it waits for, so they have their places by the time it needs them.
    let mut places: HashMap<&str, (usize, usize, usize)> = HashMap::new();
    let mut filled: Vec<usize> = Vec::new();
    let (mut edges, mut nodes) = (String::new(), String::new());
    for (index, change) in changes.iter().enumerate() {
        let upstream: Vec<_> =
            change.after.iter().filter_map(|address| places.get(address.as_str()).copied()).collect();
        let column = upstream.iter().map(|(_, column, _)| column + 1).max().unwrap_or(0);
        filled.resize(filled.len().max(column + 1), 0);
        let row = filled[column].max(upstream.iter().map(|(.., row)| *row).min().unwrap_or(0));
        filled[column] = row + 1;
        places.insert(&change.address, (index, column, row));
        for (from, from_column, from_row) in upstream {
            let (x1, y1) = (from_column * COLUMN + WIDTH, from_row * ROW + HEIGHT / 2);
            let (x2, y2) = (column * COLUMN, row * ROW + HEIGHT / 2);
            let (bend1, bend2) = (x1 + 35, x2 - 35);
            edges += &format!(
                "<path class=\"edge\" data-from=\"{from}\" data-to=\"{index}\" marker-end=\"url(#arrow)\" \
                 d=\"M{x1} {y1}C{bend1} {y1} {bend2} {y2} {x2} {y2}\"/>"
            );
        }
        nodes += &node(index, change, column * COLUMN, row * ROW);
    }
    let (width, height) = (filled.len() * COLUMN, filled.iter().max().unwrap_or(&0) * ROW);
    format!(
        "<svg width=\"{width}\" height=\"{height}\" viewBox=\"-2 -2 {width} {height}\" aria-label=\"Order of changes\">\
         <marker id=\"arrow\" viewBox=\"0 0 8 8\" refX=\"8\" refY=\"4\" markerWidth=\"6\" markerHeight=\"6\" \
         orient=\"auto\"><path d=\"M0 0L8 4L0 8z\"/></marker>{edges}{nodes}</svg>"
    )
}

fn node(index: usize, change: &PlanChange, x: usize, y: usize) -> String {
    format!(
        "<a class=\"node {tone}{tentative}\" href=\"#change-{index}\"><title>{address}</title>\
         <g transform=\"translate({x} {y})\"><rect width=\"{WIDTH}\" height=\"{HEIGHT}\" rx=\"6\"/>\
         <text x=\"10\" y=\"18\">{label}</text><text class=\"kind\" x=\"10\" y=\"35\">{detail}</text></g></a>",
        tone = class(Tone::of(change.action)),
        tentative = if change.conditional || change.preview { " tentative" } else { "" },
        address = text(&change.address),
        label = text(&format!("{} {}", sign(change.action), shorten(&change.address, LABEL - 2))),
        detail = text(&shorten(&format!("{} {}", change.action.name(), change.kind), LABEL + 6)),
    )
}
