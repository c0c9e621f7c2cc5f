use super::fleet;

fn file(id: &str, more: &str) -> String {
    format!("  {id}: {{ kind: machine.file, {more} with: {{ path: {id}, content: x }} }}\n")
}

#[test]
fn the_nearest_default_machine_counts() {
    let modules = "  plain: { kind: module, source: plain.yaml }
  placed: { kind: module, source: placed.yaml, machine: web2 }
  own: { kind: module, source: own.yaml, machine: web2 }\n";
    let top = [file("top", ""), file("named", "machine: local,")].concat();
    let project =
        fleet(&format!("defaults: {{ machine: web }}\ninclude: [a.yaml, b.yaml]\nresources:\n{top}{modules}"));
    project.write("a.yaml", format!("defaults: {{ machine: lb }}\ninclude: c.yaml\nresources:\n{}", file("a", "")));
    for (name, id) in [("b", "b"), ("c", "c"), ("plain", "p"), ("placed", "q")] {
        project.write(format!("{name}.yaml"), format!("resources:\n{}", file(id, "")));
    }
    project.write("own.yaml", format!("defaults: {{ machine: web1 }}\nresources:\n{}", file("o", "")));
    project.apply();
    let files = |dir: &str| {
        let mut names: Vec<_> = project.path(dir).read_dir().unwrap().map(|it| it.unwrap().file_name()).collect();
        names.sort();
        names
    };
    assert_eq!(files("web1"), ["b", "o", "p", "top"]);
    assert_eq!(files("web2"), ["b", "p", "q", "top"]);
    assert_eq!(files("lb"), ["a", "c"]);
    assert!(project.exists("named"));
}

#[test]
fn a_faulty_default_is_not_taken_for_local() {
    for (defaults, message) in [
        ("{ machine: wbe }", "did you mean `web`"),
        ("{ machine: }", "a name or a list of names"),
        ("{ machines: web }", "did you mean `machine`"),
        ("web", "must be a map"),
    ] {
        let project = fleet(&format!("defaults: {defaults}\nresources:\n{}", file("f", "")));
        project.run("apply --yes").exits(1).says(message).says("lectern.yaml:6");
        assert!(!project.exists("f"));
    }
}
