//! Each way in which a project builds and loads device code leads back to its source.

use super::{LIBRARY, on_script, project, sanitized, the_race};
use crate::common::{folder_with, install_toolkits, nvcc, reduce};
use assert_cmd::Command;
use predicates::str::contains;

/// Loads the file that it is given through the driver API, and launches `pack`.
const LOADER: &str = r#"#include <cuda.h>
int main(int, char** words) {
    CUcontext context; CUmodule module; CUfunction pack; CUdeviceptr v;
    void* arguments[] = {&v};
    return cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
           cuModuleLoad(&module, words[1]) || cuModuleGetFunction(&pack, module, "pack") ||
           cuMemAlloc(&v, 512) || cuMemsetD32(v, 0, 64) || cuMemsetD32(v + 256, 1, 64) ||
           cuLaunchKernel(pack, 1, 1, 1, 64, 1, 1, 0, 0, arguments, 0) || cuCtxSynchronize();
}"#;

#[test]
fn objects_and_libraries_lead_to_their_source() {
    let folder = project(&[]);
    for script in [
        "nvcc -c pack.cu && c++ main.cpp pack.o -lcudart -o t && ./t",
        "nvcc -lib pack.cu -o libp.a && c++ main.cpp -L. -lp -lcudart_static -o t && ./t",
        "nvcc -shared -Xcompiler -fPIC pack.cu -o libs.so && c++ main.cpp ./libs.so -o t && env -i ./t",
    ] {
        the_race(&sanitized(&folder, script, 3));
    }
}

#[test]
fn files_that_the_program_loads_lead_to_their_source() {
    let folder = project(&[("load.cpp", LOADER)]);
    for script in [
        "nvcc load.cpp -lcuda -o load && nvcc -ptx pack.cu && ./load pack.ptx",
        "nvcc -cubin -arch=sm_120 pack.cu && ./load pack.cubin",
        "nvcc -fatbin -arch=sm_90 pack.cu && ./load pack.fatbin",
        "ptxas -arch=sm_120 pack.ptx -o own.cubin && ./load own.cubin",
    ] {
        the_race(&sanitized(&folder, script, 3));
    }
}

#[test]
fn relocatable_code_is_checked_across_its_sources() {
    let folder = folder_with(&[
        ("far.cu", "__device__ int table[4];\n__device__ int far(int at) { return table[at]; }"),
        (
            "near.cu",
            "__device__ int far(int);\n__global__ void k(int* out) { *out = far(4); }
             int main() { int* out; cudaMalloc(&out, 4); k<<<1, 1>>>(out); }",
        ),
    ]);
    let report = sanitized(&folder, "nvcc -dc far.cu near.cu && nvcc far.o near.o -o t && ./t", 3);
    let finding = &report["findings"][0];
    assert_eq!(finding["kind"], "out-of-bounds", "{report:#}");
    assert!(finding["sites"].to_string().contains("far.cu"), "{report:#}");
}

#[test]
fn sources_that_are_linked_share_a_variable_and_keep_their_statics() {
    let user = |name: &str, step: u32| {
        format!(
            "extern __device__ int total;\nstatic __device__ int step = {step};
             static __global__ void add() {{ total += step++; }}
             void {name}() {{ add<<<1, 1>>>(); }}"
        )
    };
    let main = "__device__ int total = 100;\nvoid a(), b();
        int main() { a(), b(), a(); int got; cudaMemcpyFromSymbol(&got, total, 4); return got != 113; }";
    let folder =
        folder_with(&[("a.cu", &user("a", 1)), ("b.cu", &user("b", 10)), ("main.cu", main)]);
    sanitized(&folder, "nvcc -rdc=true a.cu b.cu main.cu -o t && ./t", 0);
}

#[test]
fn a_header_that_cannot_be_inlined_keeps_its_lines() {
    // Inlining moves the toolkit's headers to the top. A small source would be tried in another way too.
    let top =
        "namespace own {\n#include <cuComplex.h>\n}\nown::cuFloatComplex z;\n#include <pack.cu>\n";
    let top = top.to_owned() + &"static_assert(true);\n".repeat(50_000);
    let folder = project(&[("own/pack.cu", LIBRARY), ("top.cu", &top)]);
    let report = sanitized(&folder, "nvcc -Iown top.cu main.cpp -o t && ./t", 3);
    assert_eq!(the_race(&report)["sites"][0]["file"], "own/pack.cu");
    assert!(report["notes"].to_string().contains("with its headers inlined"), "{report:#}");
}

#[test]
fn a_header_beside_the_source_does_not_replace_one_in_angle_brackets() {
    let folder = project(&[("own/pack.cu", LIBRARY), ("top.cu", "#include <pack.cu>\n")]);
    let report = sanitized(&folder, "nvcc -Iown top.cu main.cpp -o t && ./t", 3);
    assert_eq!(the_race(&report)["sites"][0]["file"], "own/pack.cu");
}

#[test]
fn an_object_from_ccache_is_still_known() {
    let script = "export CCACHE_DIR=$PWD/cache; ccache nvcc -c pack.cu -o pack.o && rm pack.o &&
        ccache nvcc -c pack.cu -o pack.o && ccache --print-stats | grep -q 'cache_hit.1' &&
        nvcc main.cpp pack.o -o t && ./t";
    the_race(&sanitized(&project(&[]), script, 3));
}

#[test]
fn a_build_that_asks_for_the_card_gets_the_target() {
    let script = "nvidia-smi --query-gpu=compute_cap --format=csv,noheader &&
        nvcc -arch=native --dryrun -c pack.cu 2>&1 | grep -o 'arch compute_[0-9]*'";
    on_script(&project(&[]), "sanitize --arch sm_89", script)
        .assert()
        .stdout(contains("8.9\narch compute_89\n"));
}

#[test]
fn code_that_was_built_elsewhere_or_has_changed_says_so() {
    let folder = project(&[]);
    let libraries = format!("-L{}", nvcc().with_file_name("../lib").display());
    for (name, runtime) in [("static", "-cudart=static"), ("shared", "-cudart=shared")] {
        let mut build = Command::new(nvcc());
        build.current_dir(&folder).args(["-DFIXED", "-lineinfo", "pack.cu", "main.cpp"]);
        build.args([&libraries, runtime, "-o", name]).assert().success();
    }
    let rebuild = || contains("Rebuild it through reduce");
    on_script(&folder, "sanitize", "./static").assert().code(2).stdout(rebuild());
    on_script(&folder, "sanitize", "./shared").assert().stdout(rebuild());

    // No other test builds this kernel, so no other copy of its source can stand in.
    std::fs::write(folder.path().join("pack.cu"), LIBRARY.replace("= kept", "= kept * 7")).unwrap();
    on_script(&folder, "sanitize", "nvcc pack.cu main.cpp -o t && echo >> pack.cu && ./t")
        .assert()
        .code(3)
        .stdout(contains("pack.cu has changed since it was built"));
}

#[test]
fn an_installed_toolkit_satisfies_cmake() {
    let cmake = "cmake_minimum_required(VERSION 3.24)
        project(pack CXX CUDA)
        find_package(CUDAToolkit REQUIRED)
        add_executable(t pack.cu main.cpp)
        target_link_libraries(t CUDA::cudart CUDA::cuda_driver)";
    let folder = project(&[("CMakeLists.txt", cmake)]);
    let mut shell = Command::new("sh");
    shell.current_dir(&folder).env("CUDACXX", nvcc());
    shell.args(["-c", "cmake -B b && cmake --build b"]).assert().success();
}

#[test]
fn a_program_for_nvrtc_is_checked_as_its_source() {
    let program = r##"#include <cuda.h>
        #include <nvrtc.h>
        int main() {
            nvrtcProgram program; CUmodule module; CUfunction k; CUdeviceptr v;
            static char ptx[1 << 16];
            const char* options[] = {"-DAT=4"};
            void* arguments[] = {&v};
            return nvrtcCreateProgram(&program, "#include \"one.h\"\nextern \"C\" __global__ void k(int* v) {\n v[AT] = ONE; }", "k.cu", 0, 0, 0) ||
                   nvrtcCompileProgram(program, 1, options) || nvrtcGetPTX(program, ptx) || cuInit(0) ||
                   cuModuleLoadData(&module, ptx) || cuModuleGetFunction(&k, module, "k") || cuMemAlloc(&v, 16) ||
                   cuLaunchKernel(k, 1, 1, 1, 1, 1, 1, 0, 0, arguments, 0);
        }"##;
    let script = "nvcc jit.cpp -lnvrtc -lcuda -o t && ./t";
    let report =
        sanitized(&folder_with(&[("jit.cpp", program), ("one.h", "#define ONE 1")]), script, 3);
    assert_eq!(report["findings"][0]["sites"][0]["text"], "v[AT] = ONE; }", "{report:#}");
}

#[test]
#[ignore = "slow"]
fn a_toolkit_of_cuda_12_with_condas_layout_serves_too() {
    install_toolkits(&["12.9.86"]);
    let (folder, mut command) = (project(&[]), reduce());
    command.current_dir(&folder).args(["sanitize", "--toolkit", "12.9.86", "--", "sh", "-c"]);
    command.arg("nvcc pack.cu main.cpp -o t && ./t").assert().code(3).stdout(contains("pack.cu:6"));
}

#[test]
#[ignore = "slow"]
fn a_library_that_is_added_to_the_toolkit_later_can_be_linked() {
    let folder = project(&[("late.c", "")]);
    let (original, toolkit) = (nvcc().with_file_name("../."), folder.path().join("toolkit"));
    Command::new("cp").arg("-a").arg(original).arg(&toolkit).assert().success();
    let sanitize = |script| {
        let mut command = crate::common::reduce();
        command.current_dir(&folder).env("XDG_DATA_HOME", folder.path().join("data"));
        command
            .args(["sanitize", "--toolkit"])
            .arg(&toolkit)
            .args(["--", "sh", "-c", script])
            .assert()
    };
    sanitize("cc -shared late.c -o toolkit/lib/liblate.so.1").code(2);
    sanitize("nvcc pack.cu main.cpp -llate -o t && ./t").code(3);
}
