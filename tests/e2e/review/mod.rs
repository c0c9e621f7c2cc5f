//! What people read: plans in each format, progress, problems and the graph.

mod drawing;
mod graph;
mod html;
mod markdown;
mod samples;
mod terminal;
mod workflows;
