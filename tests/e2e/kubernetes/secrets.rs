//! A Secret's values are in no output and in no file that Lectern writes.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use super::cluster::*;
use crate::support::wait_until;

fn secret(values: &str) -> String {
    format!("{{apiVersion: v1, kind: Secret, metadata: {{name: login}}, stringData: {{{values}}}}}")
}

#[track_caller]
fn assert_hidden(stack: &Stack, values: &[&str], outputs: &[String]) {
    let encoded: Vec<_> = values.iter().map(|value| BASE64_STANDARD.encode(value)).collect();
    stack.assert_hidden(&[values, &encoded.iter().map(String::as_str).collect::<Vec<_>>()].concat(), outputs);
}

#[test]
fn values_in_a_file_and_in_the_cluster_stay_hidden() {
    let Some(stack) = Stack::new("filed") else { return };
    let values = ["first-9f2c", "second-77ab", "dropped-41d0", "theirs-c3e8", "refused-5b19", "4815162342"];
    let mut outputs = Vec::new();
    let mut run = |args: &str, code| {
        let said = stack.run(args).exits(code).all();
        outputs.push(said.clone());
        said
    };
    stack.kubectl_apply(&secret("password: first-9f2c"));
    stack.file("app.yaml", &stack.kubectl("get secret login -o yaml"));
    assert!(stack.read("app.yaml").contains("last-applied-configuration"));
    stack.kubectl_apply(&secret("password: first-9f2c, other: theirs-c3e8"));
    stack.declare(&[&manifests("app", "force_conflicts: true", "lifecycle: {adopt: true, on_remove: delete}")]);
    run("apply --yes --effects -v", 0);
    stack.file("app.yaml", &secret("password: second-77ab, extra: dropped-41d0"));
    run("plan --effects --out ../plan.json", 0);
    run("apply ../plan.json --json", 0);
    stack.file("app.yaml", &secret("password: second-77ab"));
    assert!(run("apply --yes", 0).contains("extra"));
    let encode = |text: &str| BASE64_STANDARD.encode(text);
    assert_eq!(stack.get("secret/login")["data"], json!({"password": encode(values[1]), "other": encode(values[3])}));

    stack.kubectl_apply(&documents(&[
        "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: NS}, spec: {\
         matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [UPDATE], resources: [secrets]}]}, \
         validations: [{expression: \"!('bad' in object.data)\", messageExpression: \"'echo ' + string(object.data.bad)\"}]}}",
        "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: NS}, spec: {\
         policyName: NS, validationActions: [Deny], \
         matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NS}}}}}",
    ]));
    wait_until("the policy is in force", || !stack.accepts(&secret("bad: x")));
    stack.file("app.yaml", &secret("bad: refused-5b19"));
    assert!(run("apply --yes", 1).contains("echo (sensitive)"));
    stack.file("app.yaml", &secret("pin: 4815162342"));
    assert!(run("plan", 1).contains("put it in quotes"));
    stack.declare(&[]);
    run("apply --yes --effects", 0);
    run("history --json", 0);
    assert!(stack.get("secret/login").is_null());
    assert_hidden(&stack, &values, &outputs);
}

#[test]
fn values_in_the_project_file_must_come_from_secrets() {
    let Some(stack) = Stack::new("inline") else { return };
    let head = "secrets: {password: {env: PASSWORD}}";
    let pod = DEPLOYMENT.replace("ports:", "env: [{name: URL, value: 'db://${{ secrets.password }}@db'}], ports:");
    let resources = |with| {
        [
            object("login", &secret("user: app, password: '${{ secrets.password }}'"), with, ""),
            object("web", &pod, "wait: false", ""),
        ]
    };
    let mut stack = stack.env("PASSWORD", "first-62aa");
    let [login, web] = resources("");
    let mut outputs =
        vec![stack.declare_with(head, &[&login, &web]).run("apply --yes").exits(1).says("plain_keys: [user]").all()];
    let [login, web] = resources("plain_keys: [user]");
    outputs.push(stack.declare_with(head, &[&login, &web]).ok("apply --yes --effects").never_says("warning").all());
    stack = stack.env("PASSWORD", "second-0d7e");
    outputs.push(stack.ok("plan --effects --out ../plan.json").all());
    outputs.push(stack.ok("apply ../plan.json").all());
    assert_eq!(stack.get("secret/login")["data"]["password"], BASE64_STANDARD.encode("second-0d7e"));
    stack.ok("state rm web");
    outputs.push(stack.declare_with("lexicons: {kubernetes: {}}", &[]).ok("plan --prune").says("/inline/web").all());
    stack.declare_with(head, &[&login, &web]).apply();
    outputs.push(stack.declare(&[]).ok("apply --yes --effects").all());
    assert_hidden(&stack, &["first-62aa", "second-0d7e"], &outputs);
}
