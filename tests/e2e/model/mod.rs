//! Random sequences of edits, tampering and signals, checked against a model of who made what.
//!
//! `LECTERN_SEEDS=17` or `LECTERN_SEEDS=1..1000` (both ends included) chooses the seeds. A seed fixes every choice, but
//! not how far a run has got when its signal arrives, so the steps after one can differ from run to run.

mod checks;
mod declarations;
mod disk;
mod edits;
mod ownership;
mod random;
mod scenario;

use std::collections::BTreeMap;
use std::io::{Write, stderr};
use std::ops::RangeInclusive;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::thread;

use declarations::{LINK_TO_TOP, TOP};
use scenario::Scenario;

const THREADS: usize = 2;

fn seeds() -> RangeInclusive<u64> {
    let Ok(text) = std::env::var("LECTERN_SEEDS") else { return 1..=6 };
    let (first, last) = text.split_once("..").unwrap_or((&text, &text));
    let seeds = first.parse().ok().zip(last.parse().ok()).map(|(first, last)| first..=last);
    seeds.filter(|seeds| !seeds.is_empty()).expect("LECTERN_SEEDS should be like 17 or 1..1000")
}

#[derive(Default)]
struct Results {
    runs: BTreeMap<&'static str, usize>,
    /// Seeds by the sort of their first fault.
    failed: BTreeMap<String, Vec<u64>>,
}

fn play(seed: u64, results: &Mutex<Results>) {
    let mut scenario = Scenario::new(seed);
    let outcome = catch_unwind(AssertUnwindSafe(|| scenario.play())).unwrap_or_else(|panic| {
        Err(vec![format!("panicked: {}", panic.downcast_ref::<String>().map_or("see below", String::as_str))])
    });
    let mut results = results.lock().unwrap();
    for (sort, count) in &scenario.tally {
        *results.runs.entry(sort).or_default() += count;
    }
    if let Err(faults) = outcome {
        results.failed.entry(faults[0].split(':').next().unwrap().into()).or_default().push(seed);
        let (script, faults) = (scenario.script.join("\n"), faults.join("\nFAULT "));
        // Written directly, so that a long run shows each failure as it comes.
        _ = writeln!(stderr(), "\n== seed {seed}, in {TOP}, which {LINK_TO_TOP} links to\n{script}\nFAULT {faults}");
    }
}

#[test]
fn random_edits_lose_nothing_and_leave_nothing_behind() {
    let (waiting, results) = (Mutex::new(seeds()), Mutex::default());
    let next = || waiting.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| std::iter::from_fn(next).for_each(|seed| play(seed, &results)));
        }
    });
    let Results { runs, failed } = results.into_inner().unwrap();
    let failures: usize = failed.values().map(Vec::len).sum();
    _ = writeln!(stderr(), "\n{failures} of {} seeds failed; runs: {runs:?}", seeds().count());
    assert!(failed.is_empty(), "seeds by their first fault: {failed:?}");
}
