//! Symbolic modes such as `u=rwX,go-w`, as arguments of `chmod` and tests of `find`.

const ALL: u32 = 0o7777;
const EXECUTABLE: u32 = 0o111;
/// What a clause without `u`, `g`, `o` or `a` can set under the usual umask.
const UNMASKED: u32 = ALL & !0o022;

pub fn is_symbolic(mode: &str) -> bool {
    mode.contains(['+', '-', '='])
}

/// What Ansible makes of the mode `old`. None for a mode that copies rights, as `g=u` does, or is no mode.
fn applied(mode: &str, old: u32, is_directory: bool) -> Option<u32> {
    let mut new = old;
    for clause in mode.split(',') {
        let (who, mut rest) = clause.split_at(clause.find(['+', '-', '='])?);
        let class = |letter| Some([0o4700, 0o2070, 0o1007, ALL]["ugoa".find(letter)?]);
        let named = who.chars().try_fold(0, |all, letter| Some(all | class(letter)?))?;
        let (cleared, reach) = if who.is_empty() { (ALL, UNMASKED) } else { (named, named) };
        while let Some(operator) = rest.chars().next() {
            let (rights, later) = rest[1..].split_at(rest[1..].find(['+', '-', '=']).unwrap_or(rest.len() - 1));
            let conditional = if is_directory || new & EXECUTABLE != 0 { EXECUTABLE } else { 0 };
            let right = |letter| Some([0o444, 0o222, EXECUTABLE, conditional, 0o6000, 0o1000]["rwxXst".find(letter)?]);
            let bits = rights.chars().try_fold(0, |all, letter| Some(all | right(letter)?))? & reach;
            new = match operator {
                '+' => new | bits,
                '-' => new & !bits,
                _ => new & !cleared | bits,
            };
            rest = later;
        }
    }
    Some(new)
}

/// The bits that have to be set and those that have to be clear, if that tells which of `modes` stay as they are.
fn demands(mode: &str, is_directory: bool, modes: impl Iterator<Item = u32>) -> Option<(u32, u32)> {
    let mut stays = Vec::new();
    for old in modes {
        let new = applied(mode, old, is_directory)?;
        (applied(mode, new, is_directory)? == new).then(|| stays.push((old, new == old)))?;
    }
    let kept = stays.iter().filter(|(_, stays)| *stays);
    let (set, clear) = kept.fold((ALL, ALL), |(set, clear), (old, _)| (set & old, clear & !old));
    stays.iter().all(|(old, stays)| *stays == (old & set == set && old & clear == 0)).then_some((set, clear))
}

fn unmet((set, clear): (u32, u32)) -> String {
    let tests = [(set != 0).then(|| format!("! -perm -{set:o}")), (clear != 0).then(|| format!("-perm /{clear:o}"))];
    tests.into_iter().flatten().reduce(|one, other| format!("{one} -o {other}")).unwrap_or("-false".into())
}

/// The argument of `chmod`, and the test of `find` for a path that it would change.
pub fn as_commands(mode: &str, is_directory: bool) -> Option<(String, String)> {
    let directories = demands(mode, true, 0..=ALL)?;
    let mut test = unmet(directories);
    if mode.contains('X') && !is_directory {
        let files = |runs: bool| demands(mode, false, (0..=ALL).filter(|old| (old & EXECUTABLE != 0) == runs));
        let (programs, others) = (unmet(files(true)?), unmet(files(false)?));
        test = format!(
            r"-type d \( {test} \) -o ! -type d \( -perm /111 \( {programs} \) -o ! -perm /111 \( {others} \) \)"
        );
    }
    // GNU's `chmod` leaves these on a directory unless it is told.
    let special = [(0o4000, ",u-s"), (0o2000, ",g-s")].into_iter();
    let special: String =
        special.filter(|(bit, _)| mode.contains('=') && directories.1 & bit != 0).map(|it| it.1).collect();
    Some((format!("{mode}{special}"), test))
}
