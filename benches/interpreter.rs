//! The interpreter's speed on one core, unchecked and checked. Run with `cargo bench`.

#[allow(dead_code, reason = "the benchmark needs few of the helpers")]
#[path = "../tests/it/common/mod.rs"]
mod common;

const KERNELS: [&str; 5] = ["hash", "gemm", "stencil", "shuffle", "tensor_gemm"];
/// The fastest counts, since other work on the machine can only slow a run.
const REPEATS: usize = 5;

/// Thread-instructions, and the seconds from the PTX text to the results.
fn measure(kernel: &str, options: &[&str]) -> (f64, f64) {
    let source = common::in_project(&format!("benches/kernels/{kernel}.cu"));
    let mut command = common::reduce();
    command.args(["__execute", "--nvrtc", "--arch", "sm_120", "--toolkit", common::TOOLKIT]);
    command.env("RAYON_NUM_THREADS", "1");
    let output = command.args(options).arg(&source).unwrap();
    let run: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(run["outcome"] == "finished" && run["findings"][0].is_null(), "{run:#}");
    (run["steps"].as_f64().unwrap(), run["seconds"].as_f64().unwrap())
}

fn main() {
    println!("| Kernel | Build | Million instructions | Unchecked, M/s | Checked, M/s | Ratio |");
    println!("|---|---|--:|--:|--:|--:|");
    for (build, options) in [("`-G`", &["--debug"][..]), ("optimised", &[])] {
        for kernel in KERNELS {
            let (mut millions, mut unchecked, mut checked) = (0.0, f64::MAX, f64::MAX);
            for _ in 0..REPEATS {
                let (steps, seconds) = measure(kernel, options);
                (millions, unchecked) = (steps / 1e6, unchecked.min(seconds));
                checked = checked.min(measure(kernel, &[options, &["--checked"]].concat()).1);
            }
            println!(
                "| `{kernel}` | {build} | {millions:.0} | {:.0} | {:.0} | {:.1} |",
                millions / unchecked,
                millions / checked,
                checked / unchecked
            );
        }
    }
}
