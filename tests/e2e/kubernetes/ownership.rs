//! Whose an object is, and what may be deleted.

use super::cluster::*;
use crate::support::wait_until;

#[test]
fn an_existing_object_is_refused_or_adopted_and_never_deleted() {
    let Some(stack) = Stack::new("adopting") else { return };
    stack.kubectl_apply(&config_map("found", "theirs: kept"));
    stack.file(
        "app.yaml",
        &documents(&[&config_map("found", "ours: added"), &config_map("made", ""), &config_map("swapped", "")]),
    );
    stack.declare(&[&manifests("app", "", "")]).run("apply --yes").exits(1).says("exists already").says("adopt: true");
    assert_eq!(stack.names("configmaps"), ["found"]);
    stack.declare(&[&manifests("app", "", "lifecycle: {adopt: true}")]).apply();
    assert_eq!(stack.get("configmap/found")["data"], serde_json::json!({"theirs": "kept", "ours": "added"}));

    let other = Stack::without_namespace("intruder").unwrap();
    other.file("app.yaml", &config_map("made, namespace: adopting", "a: b"));
    other.declare(&[&manifests("app", "force_conflicts: true", "lifecycle: {adopt: true}")]);
    other.run("apply --yes").exits(1).says("belongs to stack `adopting`");
    other.declare(&[]).ok("apply --yes --prune");
    assert!(stack.get("configmap/made")["data"].is_null());

    stack.kubectl("delete configmap swapped");
    stack.kubectl("create configmap swapped");
    stack.apply();
    stack.declare(&[]).ok("apply --yes --prune");
    assert_eq!(stack.names("configmaps"), ["found", "swapped"]);
}

#[test]
fn objects_pass_between_resources_untouched_and_dropped_ones_go() {
    let Some(stack) = Stack::new("moving") else { return };
    let [a, b, c] = ["a", "b", "c"].map(|name| config_map(name, ""));
    stack.file("one.yaml", &documents(&[&a, &b, &c])).declare(&[&manifests("one", "", "")]).apply();
    let versions =
        || stack.kubectl("get configmaps -o 'jsonpath={.items[*].metadata.uid} {.items[*].metadata.resourceVersion}'");
    let first = versions();

    stack.file("two.yaml", &documents(&[&a, &b, &c])).declare(&[&manifests("two", "", "")]);
    assert_eq!(stack.actions(), ["move two"]);
    stack.apply();
    stack.declare(&[&manifests("two", "", ""), &object("single", &c, "", "")]).run("plan").exits(1).says("both claim");
    stack.file("two.yaml", &a).file("one.yaml", &b);
    stack.declare(&[&manifests("one", "", ""), &manifests("two", "", ""), &object("single", &c, "", "")]);
    stack.run("apply --yes -r two");
    assert_eq!(versions(), first);
    stack.apply();
    assert_eq!(versions(), first);

    // While its new holder cannot be planned, nobody knows that it has one.
    stack.file("two.yaml", &config_map("d", "")).file("one.yaml", &documents(&[&b, &a, WIDGET]));
    stack.run("apply --yes").exits(1).says("no kind `Widget`");
    assert_eq!(stack.names("configmaps"), ["a", "b", "c", "d"]);

    stack.file("one.yaml", &b).edit("lectern.yaml", "name: c", "name: e");
    stack.edit("lectern.yaml", "two.yaml,  },", "two.yaml,  }, lifecycle: {prevent_destroy: true}");
    stack.run("apply --yes").exits(1).says("prevent_destroy");
    stack.edit("lectern.yaml", "lifecycle: {prevent_destroy: true}", "").apply();
    assert_eq!(stack.names("configmaps"), ["b", "d", "e"]);
    stack.ok("destroy --yes");
    assert_eq!(stack.names("configmaps"), [""; 0]);
}

#[test]
fn prune_deletes_only_what_the_stack_created_and_lost() {
    let Some(stack) = Stack::without_namespace("pruning") else { return };
    let service =
        "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}";
    let (kept, lost) = (object("kept", service, "", "depends_on: [space]"), config_map("lost", ""));
    stack
        .declare(&[&object("space", NAMESPACE, "", ""), &kept, &object("lost", &lost, "", "depends_on: [space]")])
        .apply();
    wait_until("the labels are copied", || {
        stack.get("endpoints/web")["metadata"]["labels"]["lectern/stack"] == "pruning"
    });
    stack.kubectl_apply(&stack.kubectl("get configmap lost -o yaml").replace("name: lost", "name: copy"));
    stack.ok("state rm lost");
    stack.ok("state rm space");
    stack.declare(&[&object("kept", service, "", "")]).assert_converged();
    assert_eq!(stack.entries("--prune"), ["delete ConfigMap/NS/lost"]);
    stack.ok("apply --yes --prune");
    assert_eq!(stack.names("configmaps,services"), ["copy", "web"]);
}

#[test]
fn a_container_stays_while_it_holds_what_others_need_or_made() {
    let Some(stack) = Stack::without_namespace("holding") else { return };
    let claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, \
        spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}";
    stack.file("base.yaml", &documents(&[NAMESPACE, DEFINITION])).file("app.yaml", &documents(&[WIDGET, claim]));
    stack.declare(&[&manifests("base", "", ""), &manifests("app", "wait: false", "depends_on: [base]")]).apply();
    stack.declare(&[&manifests("app", "wait: false", "")]).ok("apply --yes --prune");
    assert_eq!(stack.names("widgets.NS.test,pvc"), ["one", "data"]);

    stack.kubectl_apply(&WIDGET.replace("one", "theirs"));
    stack.declare(&[&manifests("app", "wait: false, delete_contents: true", "")]);
    stack.ok("plan --destroy").says("this also deletes Widget.holding.test/holding/theirs");
    stack.file("app.yaml", WIDGET).run("apply --yes").exits(3).says("--allow-data-loss");
    assert_eq!(stack.names("pvc"), ["data"]);
    stack.declare(&[]).ok("apply --yes --allow-data-loss app").says("Namespace/holding stays");
    assert_eq!(stack.names("widgets.NS.test,pvc"), ["theirs"]);
}

#[test]
fn an_object_that_appears_before_the_approval_is_left_alone() {
    use std::io::{Read, Write};

    let Some(stack) = Stack::new("racing") else { return };
    let Some(script) = crate::support::program("script") else { return };
    stack.declare(&[&object("it", &config_map("it", "ours: a"), "", "")]);
    let mut command = stack.command_of(&script, &format!("-qec '{} apply' /dev/null", env!("CARGO_BIN_EXE_lectern")));
    let mut apply = command.stdin(std::process::Stdio::piped()).spawn().unwrap();
    let (mut shown, mut byte) = (Vec::new(), [0]);
    while !shown.ends_with(b"Digest: ") {
        apply.stdout.as_mut().unwrap().read_exact(&mut byte).unwrap();
        shown.extend(byte);
    }
    stack.kubectl("create configmap it");
    apply.stdin.as_mut().unwrap().write_all(b"yes\n").unwrap();
    let _typing = apply.stdin.take();
    crate::support::Run::from(apply.wait_with_output().unwrap()).says("someone else has created");
    assert!(stack.get("configmap/it")["data"].is_null());
}

#[test]
fn the_server_refuses_a_write_to_an_object_that_appears_after_the_last_check() {
    let Some(stack) = Stack::new("overtaken") else { return };
    let held = |data: &str| {
        config_map("held", data).replace("}, data", ", finalizers: [test.example/hold]}, immutable: true, data")
    };
    let resource = manifests("app", "recreate: true, force_conflicts: true", "");
    stack
        .file("app.yaml", &documents(&[&held("round: first"), &config_map("swapped", "")]))
        .declare(&[&resource])
        .apply();
    for (round, name) in [("second", "swapped"), ("third", "new")] {
        // The replacement holds up the stage between its check and the next write.
        let objects = [held(&format!("round: {round}")), config_map(name, "ours: a")];
        stack.file("app.yaml", &documents(&[&objects[0], &objects[1]]));
        let apply = stack.command("apply --yes").spawn().unwrap();
        wait_until("it is being replaced", || !stack.get("configmap/held")["metadata"]["deletionTimestamp"].is_null());
        stack.kubectl(&format!("delete configmap {name} --ignore-not-found"));
        stack.kubectl(&format!("create configmap {name}"));
        stack.kubectl(r#"patch configmap held -p '{"metadata":{"finalizers":null}}'"#);
        crate::support::Run::from(apply.wait_with_output().unwrap()).says("someone else has created");
        let theirs = stack.get(&format!("configmap/{name}"));
        assert!(theirs["data"].is_null() && theirs["metadata"]["labels"].is_null(), "{theirs}");
    }
}

#[test]
fn deleting_a_custom_resource_that_owns_storage_needs_consent() {
    let Some(stack) = Stack::new("operated") else { return };
    stack.file("app.yaml", &documents(&[DEFINITION, WIDGET, &WIDGET.replace("one", "two")]));
    stack.declare(&[&manifests("app", "", "")]).apply();
    stack.kubectl_apply(&format!(
        "{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: data, ownerReferences: \
         [{{apiVersion: NS.test/v1, kind: Widget, name: one, uid: {}}}]}}, \
         spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}}}}}}}}",
        stack.uid("widgets.NS.test/one")
    ));
    stack.file("app.yaml", &documents(&[DEFINITION, WIDGET])).apply();
    stack
        .file("app.yaml", DEFINITION)
        .run("apply --yes")
        .exits(3)
        .says("also deletes PersistentVolumeClaim/operated/data");
    assert_eq!(stack.names("widgets.NS.test"), ["one"]);
}
