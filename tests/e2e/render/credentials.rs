//! Services whose variables hold the very API key that Lectern uses.

use render_standin::API_KEY;
use serde_json::json;

use super::stack::*;

#[test]
fn a_variable_declared_to_be_the_api_key_settles() {
    let stack = Stack::new(&[web("api", "env: { KEY: '${{ secrets.key }}' }")]);
    stack.also("secrets: { key: { env: RENDER_API_KEY } }").converge();
    assert_eq!(stack.render.env("api")["KEY"], API_KEY);
}

#[test]
fn a_replacement_does_not_carry_over_the_placeholder_of_the_api_key() {
    let stack = Stack::applied(&[web("api", "region: oregon, env: { N: 1 }")]);
    stack.dashboard("PUT", ("services", "api"), "/env-vars/BY_HAND", json!({"value": API_KEY}));
    stack.change("N: 1", "N: 2").converge();
    stack.change("oregon", "ohio").refuses("apply --yes", 1).says("`RENDER_API_KEY` was hidden").never_says(API_KEY);
    assert_eq!(stack.render.env("api")["BY_HAND"], API_KEY);
}
