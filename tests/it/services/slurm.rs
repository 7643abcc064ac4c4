//! A batch through the one-node Slurm that `scripts/test-services` starts.

use crate::common::{batch, read, reduce, wait_until};
use std::process::Command;

#[test]
#[ignore = "needs Slurm; see scripts/test-services"]
fn a_batch_with_a_requeued_task_gives_the_same_summary() {
    assert!(std::env::var_os("SLURM_CONF").is_some(), "run scripts/test-services");
    let folder = batch::folder();
    let (here, out) = (folder.path(), folder.path().join("it's $(out)"));
    reduce().current_dir(here).args(["batch", "cases.toml", "-o", "plain"]).assert().success();

    std::fs::write(here.join("hold"), "").unwrap();
    let mut submit = reduce();
    submit.current_dir(here).args(["batch", "cases.toml", "--slurm=2", "--sbatch=--time=10", "-o"]);
    let message = submit.arg(&out).assert().success().get_output().stdout.clone();
    let message = String::from_utf8(message).unwrap();
    let array = message.split([' ', ',']).find(|word| word.parse::<u32>().is_ok()).unwrap();
    wait_until(|| out.join("logs/first.log").exists() && here.join("held").exists());
    let task = format!("{array}_1");
    assert!(Command::new("scontrol").args(["requeue", &task]).status().unwrap().success());
    let log = out.join(format!("slurm/{task}.log"));
    wait_until(|| read(&log).contains("REQUEUE"));
    std::fs::remove_file(here.join("hold")).unwrap();

    wait_until(|| out.join("summary.json").exists());
    assert_eq!(batch::summary(&out), batch::summary(&here.join("plain")));
}
