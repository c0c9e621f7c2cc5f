//! Readiness, finalizers and interruptions. The cluster has no nodes, so the tests write each status themselves.

use serde_json::json;

use super::cluster::*;
use crate::support::{Run, wait_until};

#[test]
fn an_apply_succeeds_only_once_the_rollout_has() {
    let Some(stack) = Stack::new("rollout") else { return };
    let after = object("after", &config_map("after", "ready: 'x${{ web.status.availableReplicas }}'"), "", "");
    stack.declare(&[&object("web", DEPLOYMENT, "wait_timeout: 100ms", ""), &after]);
    stack.run("apply --yes").exits(1).says("still not ready after 100ms").says("has not seen this change");
    let status = |available| json!({"observedGeneration": 1, "replicas": 2, "updatedReplicas": 2, "readyReplicas": available, "availableReplicas": available});
    stack.set_status("deployment/web", status(1));
    wait_until("the namespace has its account", || !stack.get("serviceaccount/default").is_null());
    stack.kubectl("run web-1 --image web:1 --labels app=web");
    let stuck = json!({"name": "web-1", "state": {"waiting": {"reason": "ImagePullBackOff"}}});
    stack.set_status("pod/web-1", json!({"containerStatuses": [stuck]}));
    stack.run("apply --yes").exits(1).says("1 of 2 replicas are available").says("ImagePullBackOff");
    assert!(stack.get("configmap/after").is_null());

    stack.edit("lectern.yaml", "100ms", "10m");
    let apply = stack.command("apply --yes").spawn().unwrap();
    stack.set_status("deployment/web", status(2));
    let applied = Run::from(apply.wait_with_output().unwrap());
    assert_eq!(stack.get("configmap/after")["data"]["ready"], "x2", "{}", applied.all());

    let apply = stack.edit("lectern.yaml", "web:1", "web:2").command("apply --yes").spawn().unwrap();
    wait_until("it is written", || stack.get("deployment/web")["metadata"]["generation"] == 2);
    let stalled = json!({"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"});
    stack.set_status("deployment/web", json!({"observedGeneration": 2, "conditions": [stalled]}));
    Run::from(apply.wait_with_output().unwrap()).exits(1).says("ProgressDeadlineExceeded");
}

#[test]
fn a_custom_resource_is_awaited_by_its_condition() {
    let Some(stack) = Stack::new("custom") else { return };
    let column = r#"additionalPrinterColumns: [{name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}], served:"#;
    stack.kubectl_apply(&DEFINITION.replace("served:", column));
    wait_until("it is served", || stack.accepts(WIDGET));
    stack
        .declare(&[&object("it", WIDGET, "wait_timeout: 0s", "")])
        .run("apply --yes")
        .exits(1)
        .says("no `Ready` condition");
    let conditions =
        json!([{"type": "Ready", "status": "True"}, {"type": "Issued", "status": "False", "message": "no issuer"}]);
    stack.set_status("widgets.NS.test/one", json!({"conditions": conditions}));
    stack.apply();
    stack.edit("lectern.yaml", "0s", "0s, wait_for: {Widgte: Issued}").run("plan").exits(1).says("`Widgte`");
    stack.edit("lectern.yaml", "Widgte", "Widget").run("apply --yes").exits(1).says("no issuer");
}

#[test]
fn a_killed_apply_loses_track_of_nothing_and_a_finalizer_is_named() {
    let Some(stack) = Stack::new("killed") else { return };
    stack.file("app.yaml", &config_map("old", "")).declare(&[&manifests("app", "", "")]).apply();
    stack.file("app.yaml", &documents(&[&config_map("held, finalizers: [example.test/hold]", ""), DEPLOYMENT]));
    let mut apply = stack.command("apply --yes").spawn().unwrap();
    wait_until("it is written", || !stack.get("deployment/web").is_null());
    apply.kill().unwrap();
    apply.wait().unwrap();
    assert_eq!(stack.names("configmaps"), ["held", "old"]);

    stack.file("app.yaml", &config_map("new", "")).declare(&[&manifests("app", "wait_timeout: 100ms", "")]);
    stack.run("apply --yes").exits(1).says("still not gone").says("the finalizer `example.test/hold`");
    assert_eq!(stack.names("configmaps,deployments"), ["held", "new"]);
    assert_eq!(stack.entries(""), ["delete ConfigMap/NS/held"]);
    stack.kubectl(r#"patch configmap/held --type merge -p '{"metadata":{"finalizers":null}}'"#);
    stack.apply();
    stack.assert_converged();
}
