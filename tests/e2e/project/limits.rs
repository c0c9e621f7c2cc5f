//! Oversized projects are refused, and large ones are not.

use super::{file, invalid, project};

/// Ten named values, each made of ten of the one before.
fn tower(first: &str, level: impl Fn(usize, String) -> String, mention: impl Fn(usize) -> String) -> String {
    (1..10).fold(first.to_owned(), |text, n| text + &level(n, vec![mention(n - 1); 10].join(", ")))
}

#[test]
fn files_that_are_too_large_or_too_deep_are_refused() {
    invalid(&"# padding\n".repeat(1_700_000)).says("limit of 16 MiB");
    invalid(&format!("vars:\n  a: {}{}\n", "[".repeat(100), "]".repeat(100))).says("limit of 64");
    invalid(&format!("vars:\n  a: {}\n", "[".repeat(100_000))).says("limit");
    let deep = (1..100).fold("x-0: &a0 x\n".to_owned(), |text, n| format!("{text}x-{n}: &a{n} [*a{}]\n", n - 1));
    invalid(&deep).says("limit of 64");
}

#[test]
fn values_that_multiply_are_refused() {
    invalid(&tower("x-0: &a0 x\n", |n, all| format!("x-{n}: &a{n} [{all}]\n"), |n| format!("*a{n}"))).says("aliases");
    let first = format!("locals:\n  a0: {}\n", "x".repeat(1000));
    invalid(&tower(&first, |n, all| format!("  a{n}: [{all}]\n"), |n| format!("'${{{{ locals.a{n} }}}}'")))
        .says("limit of 64 MiB");
    invalid("locals: {a: '${{ range(1000000000) | list }}'}\n").says("cannot compute");
    invalid(&format!("locals: {{a: '${{{{ {}1 }}}}'}}\n", "1+".repeat(1000))).says("100 operators");
    invalid(&format!("locals: {{a: '${{{{ {}1{} }}}}'}}\n", "(".repeat(500), ")".repeat(500))).says("nested brackets");
}

#[test]
fn expansions_that_are_too_large_are_refused() {
    invalid(&format!("resources:\n{}", file("f", "count: 1000000000,", "f", ""))).says("limit of 100000");
    let project = project("resources: {m: {kind: module, source: a.yaml, count: 1000}}\n");
    project.write("a.yaml", "resources: {m: {kind: module, source: b.yaml, count: 1000}}\n").write("b.yaml", "");
    project.run("validate").exits(1).says("limit of 100000");
}

#[test]
fn a_chain_of_ten_thousand_declarations_is_valid_and_its_cycle_is_shown() {
    let link = |n: usize| file(&format!("r{n}"), "", &format!("f{n}"), &format!("${{{{ r{}.path }}}}", n + 1));
    let chain: String = (1..10_000).map(link).collect();
    let project = project(&format!("resources:\n{chain}{}", file("r10000", "", "last", "END")));
    project.ok("validate").says("10000 declarations");
    project
        .edit("lectern.yaml", "END", "${{ r1.path }}")
        .run("validate")
        .exits(1)
        .says("r1 -> r2")
        .says("r10000 -> r1");
}

#[test]
fn a_long_chain_of_locals_over_an_output_is_refused_without_a_crash() {
    let chain: String = (0..5000).map(|n| format!("  a{n}: ${{{{ locals.a{} }}}}\n", n + 1)).collect();
    invalid(&format!("locals:\n{chain}  a5000: ${{{{ f.path }}}}\nresources:\n{}", file("f", "", "f", "")))
        .says("limit of 128");
}
