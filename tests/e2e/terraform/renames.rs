//! A root that is still declared is never destroyed, under whatever id and spelling.

use super::lab::{Lab, RELAY};

with_both!(a_renamed_root_is_known_under_any_spelling_and_selection);

fn a_renamed_root_is_known_under_any_spelling_and_selection(lab: Lab) {
    let root = |id: &str, dir: &str| {
        format!("  {id}: {{ kind: terraform.root, with: {{ dir: {dir}, vars: {{ in: a }} }} }}\n")
    };
    lab.roots(&[("app", "vars: { in: a }")]).tf("app", RELAY).apply();
    std::os::unix::fs::symlink("app", lab.path("link")).unwrap();
    let head = lab.read("lectern.yaml").split("resources:").next().unwrap().to_owned();
    let declare = |roots: String| lab.write("lectern.yaml", format!("{head}resources:\n{roots}"));

    let absolute = lab.path("app");
    for (old, new, dir) in [("app", "b", "link"), ("b", "c", absolute.to_str().unwrap()), ("c", "d", "app")] {
        declare(root(new, dir));
        lab.run(&format!("apply --yes -r {old} --allow-data-loss {old}")).exits(1).says(&format!("select {new} too"));
        assert_eq!(lab.actions(), [format!("move {new}")]);
        lab.ok(&format!("apply --yes --allow-data-loss {old}"));
        assert_eq!(lab.stored_output("app", "out"), "a+");
    }
    declare(root("d", "app") + &root("twin", "link")).run("plan -r twin").exits(1).says("which d holds");
}
