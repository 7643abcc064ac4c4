//! The `reduce` binary.

fn main() -> std::process::ExitCode {
    cuda_reduce::main()
}
