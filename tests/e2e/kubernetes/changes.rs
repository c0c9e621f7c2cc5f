//! Edits of a declaration, and edits by others.

use serde_json::json;

use super::cluster::*;

#[test]
fn only_managed_fields_are_compared_and_a_dropped_one_goes() {
    let Some(stack) = Stack::new("fields") else { return };
    let from_a_chart = DEPLOYMENT.replace("metadata: {", "metadata: {annotations: null, ");
    stack.declare(&[&object("web", &from_a_chart, "wait: false", "")]).ok("plan");
    assert!(stack.get("deployment/web").is_null());
    stack.apply();
    stack.kubectl("annotate deployment/web team=ops");
    stack.kubectl("rollout restart deployment/web");
    stack.kubectl("set env deployment/web INJECTED=1");
    stack.set_status("deployment/web", json!({"replicas": 1}));
    stack.assert_converged();
    stack.ok("drift");

    stack.edit("lectern.yaml", "replicas: 2, ", "").edit("lectern.yaml", "web:1", "web:2");
    let plan = stack.ok("plan --out ../plan.json").says(r#""web:1" -> "web:2""#).says("- replicas = 2");
    plan.says("the server sets `spec.replicas` to 1").never_says("INJECTED").never_says("500m");
    stack.kubectl("annotate deployment/web unrelated=yes");
    stack.set_status("deployment/web", json!({"replicas": 2}));
    stack.ok("apply ../plan.json");
    let live = stack.get("deployment/web");
    let container = &live["spec"]["template"]["spec"]["containers"][0];
    assert_eq!((&live["spec"]["replicas"], &container["image"]), (&json!(1), &json!("web:2")));
    assert_eq!(
        (&container["env"][0]["name"], &live["metadata"]["annotations"]["unrelated"]),
        (&json!("INJECTED"), &json!("yes"))
    );

    stack.kubectl(
        r#"patch deployment/web --type json -p '[{"op":"remove","path":"/spec/template/spec/containers/0/ports"}]'"#,
    );
    stack.run("drift").exits(2).says("containerPort");
    stack.ok("plan --destroy").never_says("unrelated").never_says("restartedAt");
}

#[test]
fn a_conflict_is_explained_and_forced_only_on_request() {
    let Some(stack) = Stack::new("conflict") else { return };
    stack.declare(&[&object("web", DEPLOYMENT, "wait: false", "")]).apply();
    let scale = || stack.kubectl(r#"patch deployment/web --field-manager scaler -p '{"spec":{"replicas":5}}'"#);
    let replicas = || stack.get("deployment/web")["spec"]["replicas"].clone();
    scale();
    stack.run("apply --yes").exits(1).says("`spec.replicas` from `scaler`").says("force_conflicts");
    assert_eq!(replicas(), 5);

    stack.declare(&[&object("web", DEPLOYMENT, "wait: false, force_conflicts: true", "")]);
    stack.apply().says("takes `spec.replicas` from `scaler`").says("5 -> 2");
    assert_eq!(replicas(), 2);

    let edited = DEPLOYMENT.replace("replicas: 2", "replicas: 9").replace("web:1", "web:2");
    stack.declare(&[&object("web", &edited, "wait: false", "lifecycle: {ignore: [manifest.spec.replicas]}")]).apply();
    assert_eq!(replicas(), 2);
    stack.edit("lectern.yaml", "replicas: 9, ", "").assert_converged();
    scale();
    stack.assert_converged();
}

#[test]
fn an_immutable_field_needs_recreate_and_a_mistake_deletes_nothing() {
    let Some(stack) = Stack::new("immutable") else { return };
    stack.declare(&[&object("web", DEPLOYMENT, "wait: false", "")]).apply();
    let (first, relabelled) = (stack.uid("deployment/web"), DEPLOYMENT.replace("app: web", "app: shop"));
    stack.declare(&[&object("web", &relabelled, "wait: false", "")]);
    stack.run("apply --yes").exits(1).says("cannot be changed in place").says("recreate: true");
    let mistaken = relabelled.replace("replicas: 2", "replicas: -1");
    stack.declare(&[&object("web", &mistaken, "wait: false, recreate: true", "")]);
    stack.run("apply --yes").exits(1).says("spec.replicas");
    assert_eq!(stack.uid("deployment/web"), first);

    stack.declare(&[&object("web", &relabelled, "wait: false, recreate: true", "")]);
    assert_eq!(stack.actions(), ["replace web"]);
    stack.apply_saved_plan();
    assert_ne!(stack.uid("deployment/web"), first);
    assert_eq!(stack.get("deployment/web")["spec"]["selector"]["matchLabels"]["app"], "shop");
}

#[test]
fn another_api_version_is_the_same_object() {
    let Some(stack) = Stack::new("version") else { return };
    let scaler = "{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: web}, \
        spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}";
    stack.declare(&[&object("scaler", scaler, "", "")]).apply();
    let first = stack.uid("hpa/web");
    stack
        .edit("lectern.yaml", "autoscaling/v1", "autoscaling/v2beta1")
        .run("plan")
        .exits(1)
        .says("has it in `autoscaling/v2`");
    stack.edit("lectern.yaml", "v2beta1", "v2");
    assert_eq!(stack.entries(""), ["update HorizontalPodAutoscaler.autoscaling/NS/web"]);
    stack.apply();
    stack.assert_converged();
    assert_eq!(stack.uid("hpa/web"), first);
}

#[test]
fn one_approval_covers_a_namespace_a_definition_and_what_needs_them() {
    let Some(stack) = Stack::without_namespace("chain") else { return };
    let reader = config_map("reader", "uid: '${{ widget.uid }}'");
    stack.declare(&[
        &object("space", NAMESPACE, "", ""),
        &object("definition", DEFINITION, "", ""),
        &object("widget", WIDGET, "", ""),
        &object("reader", &reader, "", ""),
    ]);
    stack.run("plan").exits(1).says("no kind `Widget`").says("depends_on");
    stack.edit("lectern.yaml", "size: 1}},  },", "size: 1}},  }, depends_on: [space, definition]");
    stack.apply_saved_plan();
    assert_eq!(stack.get("configmap/reader")["data"]["uid"], stack.uid("widgets.NS.test/one"));
    stack.assert_converged();
}
