//! Replays the launches of the conformance programs on a GPU, to validate how they reach the
//! driver.

use crate::conformance_programs::assert_matches_the_recording;

#[test]
#[ignore = "needs a Hopper GPU"]
fn every_program_agrees_when_its_launches_are_replayed_on_a_gpu() {
    assert_matches_the_recording("gpu");
}
