//! `examples/shop`: a Terraform root's output feeds a Render service and a file.

use super::stack::Stack;
use crate::support::{Project, program};

#[test]
fn the_example_is_created_left_alone_updated_and_destroyed() {
    let Some(_) = program("tofu") else { return };
    let stack = Stack::around(Project::copy_of("examples/shop"));
    let subnet = || {
        let state: serde_json::Value = serde_json::from_str(&stack.read("network/terraform.tfstate")).unwrap();
        state["outputs"]["subnet_id"]["value"].as_str().map(str::to_owned)
    };
    let assert_wired = |subnet: &str| {
        assert_eq!(stack.render.running_env("shop-api")["SUBNET"], subnet);
        assert_eq!(
            stack.read("out/api.conf"),
            format!("# subnet {subnet}\nproxy_pass https://shop-api.onrender.com;\n")
        );
    };

    assert_eq!(stack.actions(), ["create api", "create network", "create upstream"]);
    stack.refuses("apply", 3).says("(known after apply)");
    assert!(!stack.exists("out") && !stack.exists("network/terraform.tfstate"));
    assert_eq!(stack.converge(), ["POST /services"]);
    let first = subnet().unwrap();
    assert_wired(&first);

    assert_eq!(stack.converge(), [""; 0]);
    assert_eq!(subnet().unwrap(), first);

    let writes = stack.change("10.0.1.0", "10.0.2.0").converge();
    assert_eq!(writes, ["PUT /services/srv/env-vars/SUBNET", "POST /services/srv/deploys"]);
    assert_ne!(subnet().unwrap(), first);
    assert_wired(&subnet().unwrap());

    stack.ok("destroy --yes --allow-data-loss network");
    assert!(stack.render.services().is_empty() && !stack.exists("out/api.conf") && subnet().is_none());
    assert_eq!(stack.ok("plan --destroy --json").actions(), [""; 0]);
}
