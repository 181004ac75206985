use crate::programs::{example, stdout_of};

#[test]
fn a_note_from_one_turn_is_in_the_next_turns_system_prompt() {
    let output = stdout_of(&mut example("custom_engine"));
    let (_, second_turn) = output.split_once("What is the gate code?").unwrap();
    assert!(second_turn.contains("4417"), "{output}");
}
