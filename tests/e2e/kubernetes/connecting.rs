//! Reaching the cluster, and being refused by it.

use super::cluster::*;
use crate::support::{program, wait_until};

fn endpoint(settings: &str) -> String {
    format!("lexicons: {{kubernetes: {{endpoints: {{api: {{{settings}}}}}}}}}")
}

#[test]
fn it_connects_by_token_by_certificate_and_by_kubeconfig() {
    let Some(stack) = Stack::unconnected("ways") else { return };
    let (stack, mut outputs) = (stack.env("TOKEN", TOKEN), Vec::new());
    stack.kubectl("create namespace NS");
    for name in ["ca.crt", "client.crt", "client.key", "kubeconfig"] {
        stack.write(format!("access/{name}"), stack.cluster.file(name));
    }
    let server = format!("url: '{}', ca: access/ca.crt", stack.cluster.url);
    let declare = |settings: &str, data: &str| {
        let head = format!("secrets: {{token: {{env: TOKEN}}}}\n{}", endpoint(settings));
        stack.declare_with(&head, &[&object("it", &config_map("it", data), "", "")])
    };
    for (way, settings) in [
        ("token", format!("{server}, credential: '${{{{ secrets.token }}}}'")),
        ("certificate", format!("{server}, client_cert: access/client.crt, client_key: access/client.key")),
        ("current", "kubeconfig: access/kubeconfig".into()),
        ("context", "kubeconfig: {path: access/kubeconfig, context: certificate}".into()),
    ] {
        outputs.push(declare(&settings, &format!("way: {way}")).ok("apply --yes --effects -v").all());
        assert_eq!(stack.get("configmap/it")["data"]["way"], way);
    }
    declare("kubeconfig: {path: access/kubeconfig, context: limited}", "")
        .run("plan")
        .exits(1)
        .says(r#"User "limited""#);
    let key = stack.cluster.file("client.key");
    stack.assert_hidden(&[TOKEN, key.lines().nth(1).unwrap()], &outputs);
}

#[test]
fn a_terraform_output_gives_the_address() {
    let (Some(_), Some(stack)) = (program("tofu"), Stack::unconnected("derived")) else { return };
    stack.kubectl("create namespace NS");
    let (url, authority) = (&stack.cluster.url, stack.cluster.file("ca.crt"));
    let root = format!(
        "resource \"terraform_data\" \"it\" {{ input = {{ url = {url:?}, ca = {authority:?}, token = {TOKEN:?} }} }}\n\
         output \"url\" {{ value = terraform_data.it.output.url }}\n\
         output \"ca\" {{ value = terraform_data.it.output.ca }}\n\
         output \"token\" {{\n  value = terraform_data.it.output.token\n  sensitive = true\n}}\n"
    );
    stack.write("cluster/main.tf", root);
    let head = endpoint("url: '${{ cluster.url }}', ca: '${{ cluster.ca }}', credential: '${{ cluster.token }}'");
    stack.declare_with(
        &head,
        &["cluster: {kind: terraform.root, with: {dir: cluster}}", &object("it", &config_map("it", ""), "", "")],
    );
    assert_eq!(stack.actions(), ["create cluster", "deferred it"]);
    stack.apply();
    assert_eq!(stack.names("configmaps"), ["it"]);
    stack.assert_converged();
    stack.ok("destroy --yes --allow-data-loss cluster");
    assert_eq!(stack.names("configmaps"), [""; 0]);
}

#[test]
fn nothing_is_deleted_or_forgotten_in_another_cluster() {
    let Some(stack) = Stack::new("switched") else { return };
    let both = documents(&[&config_map("a", ""), &config_map("b", "")]);
    stack.file("it.yaml", &both).declare(&[&manifests("it", "", "")]).apply();
    // To the lexicon, a record from another cluster is the same as another server.
    let import = |record: &str| {
        let mut export = stack.ok("state export").json();
        let place = export.pointer_mut("/environments/default/it/record/recorded/value").unwrap();
        assert_eq!(place["cluster"], stack.uid("namespace/kube-system"));
        *place = serde_json::from_str(record).unwrap();
        stack.write("../state.json", export.to_string()).ok("state import ../state.json --force");
    };
    let elsewhere = include_str!("../../fixtures/kubernetes-record-1.json");
    import(elsewhere);
    stack.run("destroy --yes").exits(1).says("another cluster");
    stack.file("it.yaml", &config_map("a", "")).run("apply --yes").exits(1).says("another cluster");
    assert_eq!(stack.names("configmaps"), ["a", "b"]);
    stack.file("it.yaml", &both).ok("apply --yes").says("another cluster");

    import(elsewhere);
    stack.kubectl("delete configmaps a b");
    stack.run("destroy --yes").exits(1).says("another cluster");
    // An apply that stops half way has moved the resource all the same.
    stack.declare(&[&manifests("it", "wait_for: {ConfigMap: Never}, wait_timeout: 1ms", "")]);
    stack.run("apply --yes").exits(1).says("another cluster").says("still not ready");
    stack.ok("destroy --yes");
    assert_eq!(stack.names("configmaps"), [""; 0]);

    stack.declare(&[&manifests("it", "", "")]).apply();
    import(r#"{"format": 2}"#);
    stack.run("destroy --yes").exits(1).says("a newer version");
}

#[test]
fn a_refusal_is_never_read_as_absence() {
    let Some(stack) = Stack::new("refused") else { return };
    stack.declare(&[&object("it", &config_map("it", ""), "", "")]).apply();
    let stack = stack.env("KUBE_TOKEN", LIMITED_TOKEN);
    stack.run("plan").exits(1).says("forbidden").never_says("to create");
    stack.run("destroy --yes").exits(1).says("forbidden");
    let url = stack.cluster.url.clone();
    let stack = stack.env("KUBE_TOKEN", "expired-token-0000");
    stack.run("destroy --yes").exits(1).says("does not accept the credential");
    let stack = stack.env("KUBE_TOKEN", TOKEN).env("KUBE_HOST", &format!("{url}/elsewhere"));
    stack.run("destroy --yes").exits(1).says("not a Kubernetes API server's");
    assert_eq!(stack.names("configmaps"), ["it"]);

    // A credential for one kind in one namespace is enough, also to prune.
    stack.kubectl("create role editor --verb get,list,create,patch,delete --resource configmaps");
    stack.kubectl("create rolebinding editor --role editor --user limited");
    let stack = stack.env("KUBE_TOKEN", LIMITED_TOKEN).env("KUBE_HOST", &url);
    wait_until("the role is in force", || stack.run("plan").code == Some(0));
    stack.ok("state rm it");
    stack.declare_with("lexicons: {kubernetes: {config: {prune_namespaces: [NS]}}}", &[]);
    stack.ok("apply --yes --prune").says("may not list");
    assert_eq!(stack.names("configmaps"), [""; 0]);
}
