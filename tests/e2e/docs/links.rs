use regex::Regex;

use super::Page;
use crate::support::repository;

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let text = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    text.chars().filter(|c| c.is_alphanumeric() || matches!(c, '-' | '_')).collect()
}

#[test]
fn relative_links_lead_to_a_file_and_a_heading() {
    let (code, link) = (Regex::new("`[^`]*`").unwrap(), Regex::new(r"\]\(([^)\s:]+)\)").unwrap());
    let (mut checked, mut broken) = (0, Vec::new());
    for page in Page::all() {
        let prose: Vec<_> = page.prose.iter().map(|line| code.replace_all(line, "")).collect();
        for found in link.captures_iter(&prose.join("\n")) {
            let (file, heading) = found[1].split_once('#').unwrap_or((&found[1], ""));
            let target = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            let has_heading =
                || Page::read(target.clone()).prose.iter().any(|line| line.starts_with('#') && anchor(line) == heading);
            if !repository().join(&target).exists() || !(heading.is_empty() || has_heading()) {
                broken.push(format!("{}: {}", page.path.display(), &found[1]));
            }
            checked += 1;
        }
    }
    assert!(checked > 0 && broken.is_empty(), "broken links:\n{}", broken.join("\n"));
}
