//! Rate limits, the number of requests, and calls that go unanswered.

use render_standin::{Fault, Limit};

use super::stack::*;

fn many(count: usize, with: &str) -> Vec<String> {
    (0..count).map(|n| web(&format!("web{n}"), with)).collect()
}

#[test]
fn a_no_op_plan_makes_three_requests_a_service_and_reads_each_list_once() {
    let with = "env: { A: 1 }, secret_files: { f: x }, disk: { name: d, mount_path: /d, size_gb: 1 }";
    let stack = Stack::applied(&many(30, with));
    stack.assert_converged();
    let requests = stack.requests();
    let count = |path| requests.iter().filter(|request| request.is("GET", path)).count();
    assert_eq!((count("/owners"), count("/services"), requests.len()), (2, 2, 4 + 3 * 30));
}

#[test]
fn a_plan_warns_when_its_creates_exceed_the_allowance() {
    let stack = Stack::new(&many(20, ""));
    stack.ok("plan").never_says("allowance");
    stack.declare(&[many(20, ""), vec![postgres("db", "")]].concat()).ok("plan").says("21 creates").says("20 per hour");
}

#[test]
fn reads_are_paced_by_the_headers_and_the_wait_is_shown() {
    let stack = Stack::applied(&many(8, ""));
    stack.render.switch(|switches| switches.limits.reads = Limit { requests: 6, seconds: 2 });
    stack.ok("plan --detailed-exitcode").says("rate limit");
    assert_eq!(stack.requests().iter().filter(|request| request.status == 200).count(), 4 + 2 * 8);
}

#[test]
fn a_429_is_waited_out_unless_that_takes_too_long() {
    let stack = Stack::new(&[web("a", "")]);
    stack.render.inject(Fault::status("POST", "/services", 429));
    assert_eq!(stack.converge(), ["POST /services", "POST /services"]);

    stack.render.switch(|switches| switches.limits.creates = Limit { requests: 0, seconds: 1 << 32 });
    stack.declare(&[web("a", ""), web("b", "")]).run("apply --yes --max-wait 2s").exits(1).says("rate limit");
    assert_eq!(stack.column("services", "name"), ["a"]);
}

#[test]
fn an_unanswered_create_is_looked_up_and_finished_in_the_same_run() {
    let stack =
        Stack::new(&[web("api", ""), postgres("db", ""), named("hook", "webhook", "url: 'https://example.com'")]);
    ["/services", "/postgres", "/webhooks"]
        .iter()
        .for_each(|path| stack.render.inject(Fault::drop_reply("POST", path)));
    assert_eq!(stack.converge().len(), 3);
    stack.ok("destroy --yes --allow-data-loss db");
    assert!(["services", "postgres", "webhooks"].iter().all(|collection| stack.render.all(collection).is_empty()));
}

#[test]
fn after_an_unanswered_create_the_next_run_does_the_remainder() {
    let stack =
        Stack::new(&[named("shared", "env_group", "env: { A: 1 }"), web("api", "env_groups: ['${{ shared.id }}']")]);
    stack.render.inject(Fault::drop_request("POST", "/services"));
    stack.run("apply --yes").exits(1).says("looks for the resource");
    stack.render.inject(Fault::drop_reply("POST", "/services"));
    stack.run("apply --yes").exits(1).says("was created all the same");
    stack.requests();

    stack.render.inject(Fault::drop_reply("POST", "/services/*/deploys"));
    assert_eq!(stack.converge(), ["POST /env-groups/evg/services/srv", "POST /services/srv/deploys"]);
    assert_eq!(stack.render.running_env("api")["A"], "1");
}

#[test]
fn an_unanswered_create_is_found_even_if_the_name_changes_meanwhile() {
    let stack = Stack::new(&[postgres("db", "")]);
    stack.render.inject(Fault::drop_reply("POST", "/postgres"));
    // The plan's own look passes, and the one after the create fails.
    stack.render.inject(Fault::status("GET", "/postgres", 403).after(1));
    stack.run("apply --yes").exits(1).says("looks for the resource");
    assert_eq!(stack.change("name: db", "name: store").converge(), ["POST /postgres", "PATCH /postgres/dpg"]);
}
