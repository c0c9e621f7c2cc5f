//! Fields that another manager has set to the declared value.

use serde_json::json;

use super::cluster::*;

const EXTRAS: &str = "env: [{name: DEBUG, value: '1'}], livenessProbe: {tcpSocket: {port: 80}}, ports:";

#[test]
fn what_kubectl_or_helm_made_can_be_edited_once_it_is_adopted() {
    let Some(stack) = Stack::new("migrated") else { return };
    let secret = |values| format!("{{apiVersion: v1, kind: Secret, metadata: {{name: login}}, data: {{{values}}}}}");
    let first = DEPLOYMENT.replace("ports:", EXTRAS);
    stack.kubectl_apply(&first);
    stack.file("login.yaml", &documents(&[&secret("revoked: YQ==, theirs: Yg==")]));
    stack.kubectl("apply --server-side --field-manager helm -f login.yaml");
    stack.file("app.yaml", &documents(&[&first, &secret("revoked: YQ==")]));
    stack.declare(&[&manifests("app", "wait: false", "lifecycle: {adopt: true}")]);
    let spec = || stack.get("deployment/web")["spec"].clone();
    let found = spec();
    stack.apply().says("pass from `kubectl-client-side-apply`").says("pass from `helm`");
    assert_eq!(spec(), found);

    stack.file("app.yaml", &documents(&[&DEPLOYMENT.replace("web:1", "web:2"), &secret("")])).apply_saved_plan();
    let container = &spec()["template"]["spec"]["containers"][0];
    assert_eq!(json!([container["image"], container["env"], container["livenessProbe"]]), json!(["web:2", null, null]));
    assert_eq!(stack.get("secret/login")["data"], json!({"theirs": "Yg=="}));

    // Nobody manages a key that was applied as `stringData`, so it goes with the map.
    stack.edit("login.yaml", "data: {revoked: YQ==, theirs: Yg==}", "stringData: {loose: c}");
    stack.kubectl("apply --server-side --field-manager helm -f login.yaml");
    stack.edit("app.yaml", "data: {}", "data: {ours: YQ==}").apply();
    stack.edit("app.yaml", "ours: YQ==", "").apply().says("this also removes `data.loose`");
    assert!(stack.get("secret/login")["data"].is_null());
}

#[test]
fn an_edit_by_hand_passes_to_the_manifest_and_a_controller_keeps_its_share() {
    let Some(stack) = Stack::new("hotfix") else { return };
    stack.file("app.yaml", DEPLOYMENT).declare(&[&manifests("app", "wait: false", "")]).apply();
    stack.kubectl("set image deployment/web web=web:2");
    stack.kubectl("patch deployment/web --field-manager scaler -p '{\"spec\":{\"replicas\":5}}'");
    stack.edit("app.yaml", "web:1", "web:2").edit("app.yaml", "replicas: 2", "replicas: 5").apply();
    stack.edit("app.yaml", "web:2", "web:3").edit("app.yaml", "replicas: 5, ", "");
    stack.apply().says("`spec.replicas` stays, since `scaler` also sets it");
    let spec = &stack.get("deployment/web")["spec"];
    assert_eq!(json!([spec["replicas"], spec["template"]["spec"]["containers"][0]["image"]]), json!([5, "web:3"]));
}
