//! Runs a regular expression: in linear time if it can, and else by backtracking within the limits.

use std::cell::OnceCell;
use std::ops::Range;

use super::effort;
use super::value::PyResult;

/// The engine does not say how often it backtracked, so a search gets each of these in turn, and pays for it.
const ALLOWANCES: [usize; 4] = [200, 4_000, 64_000, 1_000_000];

/// Where the whole match and each group are.
pub type GroupSpans = Vec<Option<Range<usize>>>;

pub struct Matcher {
    pub pattern: String,
    names: Vec<Option<String>>,
    linear: Option<regex::Regex>,
    backtracking: [OnceCell<fancy_regex::Regex>; ALLOWANCES.len()],
}

fn unusable(error: impl ToString) -> String {
    let reason = error.to_string();
    let reason = reason.lines().last().unwrap_or_default().trim_start_matches("error: ");
    format!("the regular expression cannot be used: {reason}")
}

impl Matcher {
    pub fn new(pattern: String) -> PyResult<Self> {
        let linear = match regex::Regex::new(&pattern).map_err(unusable) {
            Ok(regex) => Some(regex),
            Err(why) if why.contains("look-around") || why.contains("backreferences") || pattern.contains("(?P=") => {
                None
            }
            Err(why) => return Err(why),
        };
        let mut matcher = Self { pattern, names: Vec::new(), linear, backtracking: Default::default() };
        matcher.names = match &matcher.linear {
            Some(regex) => regex.capture_names().map(|name| name.map(String::from)).collect(),
            None => matcher.with_allowance(0)?.capture_names().map(|name| name.map(String::from)).collect(),
        };
        Ok(matcher)
    }

    fn with_allowance(&self, level: usize) -> PyResult<&fancy_regex::Regex> {
        if let Some(regex) = self.backtracking[level].get() {
            return Ok(regex);
        }
        let built = fancy_regex::RegexBuilder::new(&self.pattern).backtrack_limit(ALLOWANCES[level]).build();
        let built = built.map_err(unusable)?;
        Ok(self.backtracking[level].get_or_init(|| built))
    }

    pub fn group_named(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|known| known.as_deref() == Some(name))
    }

    /// The first match that starts at `from` or later.
    pub fn search(&self, text: &str, from: usize) -> PyResult<Option<GroupSpans>> {
        if let Some(regex) = &self.linear {
            return Ok(regex.captures_at(text, from).map(|all| all.iter().map(|it| Some(it?.range())).collect()));
        }
        for (level, allowance) in ALLOWANCES.iter().enumerate() {
            // Between two backtracks, a look-around may read all of the text.
            effort::spend(allowance.saturating_mul(1 + text.len() / 1024))?;
            match self.with_allowance(level)?.captures_from_pos(text, from) {
                Err(fancy_regex::Error::RuntimeError(_)) => {}
                found => {
                    return Ok(found.map_err(unusable)?.map(|all| all.iter().map(|it| Some(it?.range())).collect()));
                }
            }
        }
        Err(format!("the regular expression backtracks more than {} times", ALLOWANCES[ALLOWANCES.len() - 1]))
    }
}
