//! Search on natural questions about long conversations.

use std::path::Path;

use turnkeep_testkit::skip;

use crate::questions::{ask_all, recall};

#[test]
#[ignore = "is slow unless it is built with --release"]
fn ten_hits_hold_72_percent_of_the_evidence_for_a_question() {
    let Some(corpus) = skip::unless_set("TURNKEEP_CORPUS") else { return };
    let found = recall(&ask_all(Path::new(&corpus)).unwrap().concat(), 10);
    println!("evidence recall at 10 is {found:.3}");
    assert!(found >= 0.72);
}
