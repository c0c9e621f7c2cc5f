//! `random` and `shuffle` with a seed, which draw the numbers that Python's generator draws.

use rand_mt::Mt;

use super::value::{Py, PyArguments, PyResult, given};

pub const FILTERS: &str = "random shuffle";

pub fn filter(name: &str, value: &Py, arguments: &PyArguments) -> PyResult {
    if name == "shuffle" {
        // Ansible takes a seed of 0 or empty text for none.
        let seed = arguments.bind(["seed"])?[0].filter(|seed| seed.is_true() == Ok(true));
        let (mut generator, mut items) = (seeded(seed)?, value.items()?);
        for last in (1..items.len()).rev() {
            items.swap(last, below(&mut generator, last as i128 + 1)? as usize);
        }
        return Py::list(items);
    }
    let [start, step, seed] = arguments.bind(["start", "step", "seed"])?;
    let mut generator = seeded(seed)?;
    let number = |argument| Ok::<_, String>(given(argument).map(Py::int).transpose()?.filter(|number| *number != 0));
    match (value.int(), number(start)?, number(step)?) {
        (Ok(end), start, step) => {
            let (start, step) = (start.unwrap_or(0), step.unwrap_or(1));
            if [end, start, step].iter().any(|number| i64::try_from(*number).is_err()) {
                return Err("a number is too large".into());
            }
            Ok(Py::Int(start + step * below(&mut generator, (end - start + step - step.signum()) / step)?))
        }
        (_, None, None) => {
            let mut items = value.items()?;
            Ok(items.swap_remove(below(&mut generator, items.len() as i128)? as usize))
        }
        _ => Err("`start` and `step` go only with a number".into()),
    }
}

fn seeded(seed: Option<&Py>) -> PyResult<Mt> {
    let highest_first = match given(seed) {
        None => return Err("it needs a `seed`, since a random result would change in every plan".into()),
        Some(Py::Text(text)) => {
            [text.as_bytes(), ring::digest::digest(&ring::digest::SHA512, text.as_bytes()).as_ref()].concat()
        }
        Some(number) => number.int()?.unsigned_abs().to_be_bytes().into(),
    };
    let word = |bytes: &[u8]| bytes.iter().fold(0, |sum, byte| sum << 8 | u32::from(*byte));
    let mut key: Vec<_> = highest_first.rchunks(4).map(word).collect();
    key.truncate(key.iter().rposition(|word| *word != 0).unwrap_or(0) + 1);
    Ok(Mt::new_with_key(key))
}

fn below(generator: &mut Mt, bound: i128) -> PyResult<i128> {
    if bound <= 0 {
        return Err("there is nothing to choose from".into());
    }
    let bits = bound.ilog2() + 1;
    loop {
        let word = |done: u32| i128::from(generator.next_u32() >> 32u32.saturating_sub(bits - done)) << done;
        let drawn: i128 = (0..bits).step_by(32).map(word).sum();
        if drawn < bound {
            return Ok(drawn);
        }
    }
}
