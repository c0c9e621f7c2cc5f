//! Files and folders of manifests.

use serde_json::json;

use super::cluster::*;

#[test]
fn a_folder_is_read_as_kubectl_reads_it() {
    let Some(stack) = Stack::new("folder") else { return };
    let windows = "\u{feff}# saved on Windows\n---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n  labels:\n\
        data:\n  <<: {merged: 'yes'}\n  80: |\n    two\n    lines\n---\n# Source: nothing.yaml\n---\n";
    let listed = json!({"apiVersion": "v1", "kind": "ConfigMapList", "items": [{"metadata": {"name": "b"}, "data": {"face": "x"}}]});
    let volume = "spec: {volumes: [{name: v, configMap: {name: a, defaultMode: 0644, optional: yes}}], containers:";
    stack.kubectl_apply(&config_map("c", "saved: exported"));
    let exported = stack.kubectl("get configmaps -o yaml --show-managed-fields");
    stack.kubectl("delete configmap c");
    stack.file("k8s/a.YML", &windows.replace('\n', "\r\n")).file("k8s/c.yaml", &exported);
    stack.file("k8s/b.json", &format!("{listed:#}").replace("  ", "\t").replace(r#""x""#, r#""\ud83d\ude00""#));
    stack.file("k8s/web.yaml", &DEPLOYMENT.replace("spec: {containers:", volume));
    stack.file("k8s/README.md", "notes").file("k8s/.#a.yaml", "[").file("k8s/more/d.yaml", &config_map("d", ""));
    stack.declare(&["all: {kind: kubernetes.manifests, with: {path: k8s, namespace: NS, wait: false}}"]).apply();
    assert_eq!(stack.names("configmaps"), ["a", "b", "c"]);
    assert_eq!(stack.get("configmap/a")["data"], json!({"merged": "yes", "80": "two\nlines\n"}));
    assert_eq!(stack.get("configmap/b")["data"]["face"], "😀");
    let volume = stack.get("deployment/web")["spec"]["template"]["spec"]["volumes"][0]["configMap"].clone();
    assert_eq!(volume, json!({"name": "a", "defaultMode": 0o644, "optional": true}));
    stack.edit("lectern.yaml", "wait: false", "wait: false, recursive: true");
    assert_eq!(stack.entries(""), ["create ConfigMap/NS/d"]);
    stack.file("k8s/c.yaml", "\n").run("apply --yes").exits(1).says("k8s/c.yaml is empty");
    assert_eq!(stack.names("configmaps"), ["a", "b", "c"]);
}

#[test]
fn a_bad_file_is_named_with_its_line_and_deletes_nothing() {
    let Some(stack) = Stack::new("mistakes") else { return };
    let good = config_map("a", "");
    stack.file("app.yaml", &good).declare(&[&manifests("app", "", "")]).apply();
    let after_good = |text: &str| documents(&[&good, text]).into_bytes();
    for (content, complaint) in [
        (Vec::new(), "app.yaml holds no Kubernetes object"),
        (b"\xff\xfea\0".into(), "UTF-16"),
        (after_good("a: [b\nc: d"), "app.yaml:5:"),
        (after_good("replicas: 3"), "app.yaml:4: a Kubernetes object needs `apiVersion`"),
        (after_good("name: {{ .Values.name }}"), "render it first"),
        (after_good(&good), "is also declared at app.yaml:2"),
        (after_good(&config_map("7", "")), "`metadata.name` must be text"),
        (after_good(&config_map("b/exec", "")), "`b/exec` cannot be part of"),
        (after_good(&config_map("b", "").replace("data: {}", "dta: {}")), "dta"),
        (b"{\"kind\": \"List\",\n\"items\": [}".into(), "app.yaml:2: it is not valid JSON"),
    ] {
        stack.write("app.yaml", content).run("apply --yes").exits(1).says(complaint);
    }
    stack.run("validate").exits(1).says("app.yaml:2");
    assert_eq!(stack.names("configmaps"), ["a"]);
}

#[test]
fn one_file_is_applied_in_order_and_its_namespace_goes_only_with_consent() {
    let Some(stack) = Stack::without_namespace("order") else { return };
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {serviceAccountName: runner, containers: [{name: c, image: i}]}}";
    let account = |name| format!("{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: {name}}}}}");
    stack.file("app.yaml", &documents(&[WIDGET, pod, &account("runner"), &account("default"), DEFINITION, NAMESPACE]));
    stack.declare(&[&manifests("app", "wait: false", "")]).apply_saved_plan();
    assert_eq!(stack.names("widgets.NS.test,pods"), ["one", "p"]);
    stack.assert_converged();

    stack.edit("app.yaml", "size: 1", "size: 1, colour: red").run("plan").exits(1).says("colour");
    stack.edit("app.yaml", "size: {type: integer}", "size: {type: integer}, colour: {type: string}");
    stack.apply_saved_plan();
    assert_eq!(stack.get("widgets.NS.test/one")["spec"]["colour"], "red");

    stack.declare(&[]).run("apply --yes").exits(3).says("--allow-data-loss");
    assert_eq!(stack.names("widgets.NS.test,pods"), ["one", "p"]);
    stack.ok("apply --yes --allow-data-loss app");
    assert!(stack.get("namespace/NS").is_null() && stack.get("crd/widgets.NS.test").is_null());
}

#[test]
fn many_objects_are_read_as_a_list_that_misses_nothing() {
    let Some(stack) = Stack::new("many") else { return };
    let maps: Vec<_> = (0..12).map(|n| config_map(&format!("m{n}"), "a: b")).collect();
    stack.file("app.yaml", &maps.join("\n---\n")).declare(&[&manifests("app", "", "")]).apply();
    stack.ok("plan -v").says("/namespaces/many/configmaps ").never_says("GET api /api/v1/namespaces/many/configmaps/m");
    stack.kubectl("delete configmap m3");
    assert_eq!(stack.entries(""), ["create ConfigMap/NS/m3"]);
    stack.kubectl("create configmap m3");
    stack.run("plan").exits(1).says("m3 exists already");
}
