//! Templates that would take all memory, all time or the whole stack are refused instead.

use super::{chain, group_update, group_with};
use crate::cloudformation::Obstacle;

fn refusal(metadata: &str) -> String {
    match group_update(&chain(&format!("{metadata}\n{}", group_with("")), &[])) {
        Err(Obstacle::Unreadable(why)) => why,
        other => panic!("{:?}", other.map(|it| it.is_some())),
    }
}

fn lines(count: usize, line: impl Fn(usize, usize) -> String) -> String {
    (1..count).map(|n| line(n, n - 1) + "\n").collect()
}

#[test]
fn size_and_nesting_have_limits() {
    assert_eq!(refusal(&format!("# {}", "x".repeat(1 << 20))), "it has more than 1 MiB");
    assert_eq!(refusal(&format!("M: {}{}", "[".repeat(101), "]".repeat(101))), "it has more than 100 levels");
}

#[test]
fn aliases_multiply_neither_values_nor_text_nor_depth() {
    let wide = lines(12, |n, last| format!("a{n}: &a{n} [{}]", format!("*a{last}, ").repeat(9)));
    assert_eq!(refusal(&format!("a0: &a0 x\n{wide}")), "it has more than 500000 values");
    let long = format!("a: &a {}\nb: [{}]", "x".repeat(500_000), "*a,".repeat(100_000));
    assert_eq!(refusal(&long), "it has more than 4194304 bytes in aliases");
    let deep = lines(90, |n, last| format!("a{n}: &a{n} {}*a{last}{}", "[".repeat(90), "]".repeat(90)));
    assert_eq!(refusal(&format!("a0: &a0 x\n{deep}")), "it has more than 100 levels");
}

#[test]
fn functions_that_feed_each_other_run_out() {
    let conditions = format!("Conditions: {{A: !And [{}]}}", "!Condition A, ".repeat(10));
    let wrap = |call: fn(String) -> String| format!("M: {}", (0..20).fold("xxxxxxxxxx".to_owned(), |it, _| call(it)));
    let joins = wrap(|inner| format!("!Join [xxxxxxxxxx, !Split ['', {inner}]]"));
    let substitutions = wrap(|inner| format!("!Sub ['{}', {{a: {inner}}}]", "${a}".repeat(10)));
    for bomb in [conditions, joins, substitutions] {
        assert_eq!(refusal(&bomb), "its functions come to more than 16 MiB");
    }
}
