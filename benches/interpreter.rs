//! The interpreter's speed on one core, unchecked and checked. Run with `cargo bench`.

#[path = "../tests/common/mod.rs"]
mod common;

const KERNELS: [&str; 4] = ["hash", "gemm", "stencil", "shuffle"];
/// The fastest counts, since other work on the machine can only slow a run.
const REPEATS: usize = 5;

/// Thread-instructions, and the seconds from the PTX text to the results.
fn measure(kernel: &str, options: &[&str]) -> (f64, f64) {
    let source = common::in_project(&format!("benches/kernels/{kernel}.cu"));
    let once = |_| {
        let mut command = common::reduce();
        command.args(["__execute", "--arch", "sm_120", "--toolkit", common::TOOLKIT]);
        let output = command.args(options).arg(&source).unwrap();
        let run: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        assert!(run["outcome"] == "finished" && run["findings"][0].is_null(), "{run:#}");
        (run["steps"].as_f64().unwrap(), run["seconds"].as_f64().unwrap())
    };
    (0..REPEATS).map(once).min_by(|a, b| a.1.total_cmp(&b.1)).unwrap()
}

fn main() {
    println!("| Kernel | Build | Million instructions | Unchecked, M/s | Checked, M/s | Ratio |");
    println!("|---|---|--:|--:|--:|--:|");
    for (build, options) in [("`-G`", &["--debug"][..]), ("optimised", &[])] {
        for kernel in KERNELS {
            let (steps, unchecked) = measure(kernel, options);
            let (_, checked) = measure(kernel, &[options, &["--checked"]].concat());
            let millions = steps / 1e6;
            println!(
                "| `{kernel}` | {build} | {millions:.0} | {:.0} | {:.0} | {:.1} |",
                millions / unchecked,
                millions / checked,
                checked / unchecked
            );
        }
    }
}
