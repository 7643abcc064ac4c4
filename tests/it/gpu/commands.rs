//! What a command has built through the overlay runs on a card too.

use crate::commands::{on_script, rules};
use assert_cmd::Command;

#[test]
#[ignore = "needs a Hopper GPU"]
fn the_card_gives_the_recorded_answers_to_a_program_built_through_the_overlay() {
    let folder = rules::folder();
    on_script(&folder, "sanitize --arch sm_90", rules::BUILD).assert().code(2);
    let run = Command::new(folder.path().join("rules")).assert().success();
    rules::assert_is_the_cards(&String::from_utf8_lossy(&run.get_output().stdout));
}
