//! The plan's page, as a browser ends up holding it.

use std::process::Command;

use regex::Regex;

use super::samples::{files, hostile};
use crate::support::{Project, Run, program};

/// The body of `plan.html` once its script has run, without that script.
fn browse(project: &Project, fragment: &str) -> Option<String> {
    let mut chromium = Command::new(program("chromium")?);
    chromium.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync", "--dump-dom"]);
    chromium.args(["--disable-background-networking", "--disable-component-update"]);
    chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    chromium.arg(format!("--user-data-dir={}", project.path("../browser").display()));
    chromium.arg(format!("file://{}{fragment}", project.path("plan.html").display()));
    let page = Run::from(chromium.env("HOME", project.path("../home")).output().unwrap()).exits(0).stdout;
    Some(page[..page.rfind("<script>").unwrap()].into())
}

fn all(pattern: &str, page: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(page).map(|found| found[1].to_owned()).collect()
}

#[test]
fn the_page_holds_the_graph_the_effects_and_the_access_and_can_be_searched() {
    let project = files();
    project.write("first.txt", "one\n").write("plan.html", project.ok("plan --format html").stdout);
    let Some(page) = browse(&project, "") else { return };
    assert_eq!(all(r#"class="node (\w+)"#, &page), ["changed", "added"]);
    assert_eq!(all(r#"class="edge" (data-from="\d" data-to="\d")"#, &page), [r#"data-from="0" data-to="1""#]);
    assert!(page.contains("effect 1: ") && page.contains("Writes, only as approved effects</h4><ul><li"));
    assert!(!page.contains("correct-horse") && !page.contains("hidden=\"\""));
    assert_eq!(all(r#"(?:src|href)="([^#][^"]*)""#, &page), [""; 0], "the page loads nothing");

    let found = browse(&project, "#search=THREE").unwrap();
    assert_eq!(all(r#"id="(change-\d)"[^>]* hidden"#, &found), ["change-1"]);
    assert_eq!(all(r#"class="node (\w+)[^"]* dimmed"#, &found), ["added"]);
    assert_eq!(all(r#"class="added hit">\s*([^\n]*)"#, &found), ["+ three"]);
    assert!(found.contains(">1 of 2</output>"));
}

#[test]
fn text_from_resources_makes_no_element_and_runs_nothing() {
    let project = hostile();
    project.write("plan.html", project.ok("plan --from plan.json --format html").stdout);
    let Some(page) = browse(&project, "#search=%3Cimg") else { return };
    assert!(page.contains("<title>Lectern plan for &lt;/pre&gt;"));
    assert!(!page.contains("<img") && !page.contains("<script") && page.contains("&lt;img src=x onerror="));
    assert!(page.contains(">1 of 1</output>"), "the page's own script still runs");
}
