use crate::support::{Project, repository};

const HEAD: &str = "# Command line

This page is generated from `lectern --help`; `UPDATE_DOCS=1 scripts/test` rewrites it. Every command takes the global
options. [Plan and apply](plan-and-apply.md#json-and-exit-codes) has the JSON formats and exit codes.
";

/// The sections for a command and those below it.
fn reference(project: &Project, path: &[&str]) -> String {
    let help = project.ok(&format!("{} --help", path.join(" "))).stdout;
    let own = if path.is_empty() { &help } else { help.split("\nGlobal options:").next().unwrap() };
    let own: Vec<_> = own.trim_end().lines().map(str::trim_end).collect();
    let (level, name) = (if path.len() > 1 { "###" } else { "##" }, [&["lectern"], path].concat().join(" "));
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let below =
        commands.filter(|name| !["", "help"].contains(name)).map(|name| reference(project, &[path, &[name]].concat()));
    format!("\n{level} {name}\n\n```text\n{}\n```\n{}", own.join("\n"), below.collect::<String>())
}

#[test]
fn the_cli_reference_is_current() {
    let (page, path) = (format!("{HEAD}{}", reference(&Project::empty(), &[])), repository().join("docs/cli.md"));
    assert!(page.contains("## lectern plan") && page.contains("### lectern state list"));
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, &page).unwrap();
    }
    let saved = std::fs::read_to_string(path).unwrap_or_default();
    let difference = similar::TextDiff::from_lines(&saved, &page).unified_diff().to_string();
    assert!(saved == page, "docs/cli.md is stale; run this test with UPDATE_DOCS=1\n{difference}");
}
