//! `{ jinja: PATH, vars: {...} }` as a part of a project.

use super::{errors, project};
use crate::support::Project;

const SECRET: &str = "hunter2-0f3a";

fn with_template(before: &str, vars: &str, text: &str) -> Project {
    let project = project(&format!(
        "{before}
  conf:
    kind: machine.file
    with:
      path: conf
      template:
        jinja: conf.j2
        vars: {vars}\n"
    ));
    project.write("conf.j2", text);
    project.env("TOKEN", SECRET)
}

#[test]
fn a_reference_among_the_variables_is_a_dependency() {
    let upstream = "resources:\n  first: {kind: machine.file, with: {path: first, content: one}}";
    let project = with_template(upstream, "{first: '${{ first.path }}'}", "at {{ first | basename }}\n");
    project.ok("apply --yes");
    assert_eq!((project.read("first"), project.read("conf")), ("one".into(), "at first\n".into()));
    project.assert_converged();
    project
        .edit("lectern.yaml", "content: one", "content: '${{ conf.path }}'")
        .run("validate")
        .exits(1)
        .says("conf -> first");
}

#[test]
fn a_secret_spreads_to_the_result_and_stays_out_of_errors() {
    let secrets = "secrets: {token: {env: TOKEN}}\nresources:";
    let project = with_template(secrets, "{token: '${{ secrets.token }}'}", "key {{ token | reverse }}\n");
    let reversed: String = SECRET.chars().rev().collect();
    project.ok("validate");
    project.ok("plan --json").never_says(&reversed);
    project.apply().never_says(&reversed);
    assert_eq!(project.read("conf"), format!("key {reversed}\n"));
    project.assert_converged();
    for failing in ["{}[token | reverse]", "missing | mandatory('there is no variable ' ~ token | reverse)"] {
        let run = project.write("conf.j2", format!("\n{{{{ {failing} }}}}")).run("plan");
        run.exits(1).says("conf.j2:2").never_says(&reversed);
    }
    project.write("conf.j2", "no secret is read\n").apply();
    project.write("conf.j2", "key {{ token }}\n").apply();
    project.write("lectern.yaml", "stack: test\n").ok("apply --yes");
    assert!(!project.exists("conf"));
}

#[test]
fn maps_keep_their_written_order_through_locals_modules_and_for_each() {
    let project = project(
        "locals: {sites: {shop: {z: 1, a: 2}}}
resources: {m: {kind: module, source: m/module.yaml, inputs: {sites: '${{ locals.sites }}'}}}",
    );
    project.write("m/conf.j2", "{{ site | join(',') }}").write(
        "m/module.yaml",
        "inputs: {sites: {type: map}}
resources:
  conf:
    kind: machine.file
    for_each: ${{ inputs.sites }}
    with: {path: '${{ each.key }}', template: {jinja: conf.j2, vars: {site: '${{ each.value }}'}}}",
    );
    project.apply();
    assert_eq!(project.read("m/shop"), "z,a");
}

#[test]
fn a_computed_map_has_the_order_that_ansible_gives_it() {
    // Each link reads the one before it twice, as a run of conditional `set_fact`s does.
    let link = |n| format!("  m{}: ${{{{ locals.m{n} | combine(dict(b={n})) if locals.m{n} else {{}} }}}}\n", n + 1);
    let chain: String = (0..30).map(link).collect();
    let before = format!("locals:\n  m0: {{z: 1, gone: 2, a: {{y: 1, x: 2}}}}\n{chain}resources:");
    let computed = "locals.m30 | dict2items | rejectattr('key', 'eq', 'gone') | list | items2dict";
    let project = with_template(&before, &format!("{{m: \"${{{{ {computed} }}}}\"}}"), "{{ m }}");
    project.apply();
    assert_eq!(project.read("conf"), "{'z': 1, 'a': {'y': 1, 'x': 2}, 'b': 29}");
    project.edit("lectern.yaml", "{y: 1, x: 2}", "{x: 2, y: 1}").apply();
    assert_eq!(project.read("conf"), "{'z': 1, 'a': {'x': 2, 'y': 1}, 'b': 29}");
    project.edit("lectern.yaml", "items2dict", "items2dict | tojson | fromjson");
    project.run("plan").exits(1).says("use `dictsort` or `sort`");
}

#[test]
fn an_included_file_counts_for_a_saved_plan_and_names_its_own_line() {
    let project = with_template("resources:", "{}", "{% include 'part.j2' %}\n");
    project.write("part.j2", "one").ok("plan --out plan.json");
    project.write("part.j2", "two").run("apply plan.json --yes").exits(4);
    assert!(!project.exists("conf"));
    project.write("part.j2", "\n\n{{ 1 / 0 }}");
    assert_eq!(errors(&project), ["part.j2:3:1 cannot render the template: it divides by zero"]);
    project.write("part.j2", "{% extends 'part.j2' %}").run("validate").exits(1).says("limit of 500");
}

#[test]
fn neither_state_nor_a_secrets_file_can_be_included() {
    let project = with_template("secrets: {key: {file: key}}\nresources:", "{}", "");
    project.write("key", SECRET).write(".lectern/note", SECRET);
    std::os::unix::fs::symlink("key", project.path("link")).unwrap();
    for name in ["key", "link", ".lectern/note"] {
        project.write("conf.j2", format!("{{% include '{name}' ignore missing %}}"));
        project.run("apply --yes").exits(1).says("conf.j2:1").says("backs a secret").never_says(SECRET);
        assert!(!project.exists("conf"));
    }
}

#[test]
fn a_resource_that_is_switched_off_is_not_rendered() {
    let project = with_template("resources:", "{}", "{{ missing }}");
    project.run("validate").exits(1).says("no variable `missing`");
    project.edit("lectern.yaml", "kind: machine.file", "kind: machine.file\n    when: false").ok("validate");
}

#[test]
fn a_malformed_field_is_refused() {
    for (field, reason) in [
        ("{jinja: conf.j2, var: {}}", "unknown key `var`"),
        ("{vars: {}}", "`jinja` must be the template's path"),
        ("{jinja: conf.j2, vars: [a]}", "`vars` must be a map"),
        ("{jinja: absent.j2}", "cannot read the template absent.j2"),
        ("{jinja: '${{ secrets.token }}'}", "cannot depend on secrets"),
    ] {
        let project = project(&format!(
            "secrets: {{token: {{env: TOKEN}}}}\nresources: {{c: {{kind: machine.file, with: {{path: c, template: {field}}}}}}}"
        ));
        let errors = errors(project.write("conf.j2", ""));
        assert!(errors.len() == 1 && errors[0].contains(reason), "{field}: {errors:?}");
    }
}

#[test]
fn a_plain_template_that_looks_like_jinja_is_copied_with_a_warning() {
    let project = project("resources: {c: {kind: machine.file, with: {path: c, template: t}}}");
    let report = project.write("t", "a\nport {{ port }}\n").ok("validate --json").json();
    assert_eq!(report["warnings"][0]["location"]["line"], 2);
    project.apply().says("t:2: this looks like Jinja");
    assert_eq!(project.read("c"), "a\nport {{ port }}\n");
    project
        .write("t", "${{ stack }} {{ .Name }} $${{ github.sha }} ${{ '{{' }} a }}")
        .ok("validate")
        .never_says("Jinja");
}
