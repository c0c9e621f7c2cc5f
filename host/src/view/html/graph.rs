//! The order of a plan's changes, drawn left to right.

use super::{class, text};
use crate::model::{PlanChange, order_points};
use crate::view::line::{Tone, sign};
use crate::view::terminal::shorten;

const WIDTH: usize = 220;
const HEIGHT: usize = 44;
const COLUMN: usize = WIDTH + 60;
const ROW: usize = HEIGHT + 14;
const LABEL: usize = 24;

/// Where a change, or the dot that gathers a set of changes, is drawn.
struct DrawnNode {
    /// The change's position in the plan, or a name for the set.
    name: String,
    column: usize,
    row: usize,
    /// The left end of its outgoing edges.
    exit: usize,
}

pub fn svg(changes: &[PlanChange]) -> String {
    // A change follows those that it waits for, so they have their places by the time it needs them.
    let mut places: Vec<DrawnNode> = Vec::new();
    let mut filled: Vec<usize> = Vec::new();
    let (mut edges, mut nodes) = (String::new(), String::new());
    for point in order_points(changes) {
        let upstream = || point.after.iter().map(|&other| &places[other]);
        let (last_column, first_row) = (upstream().map(|at| at.column).max(), upstream().map(|at| at.row).min());
        let (place, entry) = match point.change {
            Some(index) => {
                let column = last_column.map_or(0, |column| column + 1);
                filled.resize(filled.len().max(column + 1), 0);
                let row = filled[column].max(first_row.unwrap_or(0));
                filled[column] = row + 1;
                nodes += &node(index, &changes[index], column * COLUMN, row * ROW);
                (DrawnNode { name: index.to_string(), column, row, exit: column * COLUMN + WIDTH }, column * COLUMN)
            }
            None => {
                let (column, row) = (last_column.unwrap_or(0), first_row.unwrap_or(0));
                let x = column * COLUMN + (WIDTH + COLUMN) / 2;
                edges += &format!("<circle class=\"edge\" cx=\"{x}\" cy=\"{}\" r=\"3\"/>", row * ROW + HEIGHT / 2);
                (DrawnNode { name: format!("set-{}", places.len()), column, row, exit: x }, x)
            }
        };
        for from in upstream() {
            let (x1, y1) = (from.exit, from.row * ROW + HEIGHT / 2);
            let (x2, y2) = (entry, place.row * ROW + HEIGHT / 2);
            let (bend1, bend2) = (x1 + 35, x2 - 35);
            edges += &format!(
                "<path class=\"edge\" data-from=\"{}\" data-to=\"{}\" marker-end=\"url(#arrow)\" \
                 d=\"M{x1} {y1}C{bend1} {y1} {bend2} {y2} {x2} {y2}\"/>",
                from.name, place.name
            );
        }
        places.push(place);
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
