//! nvcc's options: their names, and what follows each.

use std::collections::HashMap;
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FlagArity {
    Nothing,
    /// A later value replaces an earlier one.
    One,
    /// Values accumulate, and commas separate them.
    List,
    /// Values accumulate, and are not split at commas.
    Many,
}

// Each entry is `SHORT/LONG`, or one name that serves as both.
const WITH_NOTHING: &str = "\
    r/host-relocatable-link cuda cubin fatbin ptx optix-ir ltoir E/preprocess M/generate-dependencies \
    MM/generate-nonsystem-dependencies MD/generate-dependencies-with-compile \
    MMD/generate-nonsystem-dependencies-with-compile MP/generate-dependency-targets c/compile \
    dc/device-c dw/device-w dlink/device-link link lib run objtemp/objdir-as-tempdir \
    allow-unsupported-compiler use-local-env force-cl-env-setup pg/profile g/debug G/device-debug \
    lineinfo/generate-line-info dlto/dlink-time-opt lto gen-opt-lto noeh/no-exceptions shared \
    nohdinitlist/no-host-device-initializer-list nohdmoveforward/no-host-device-move-forward \
    expt-relaxed-constexpr extended-lambda expt-extended-lambda forward-unknown-to-host-compiler \
    forward-unknown-to-host-linker forward-unknown-opts noprof/dont-use-profile dryrun v/verbose \
    v2/verbose2 fdevice-syntax-only keep save-temps clean/clean-targets nodlink/no-device-link \
    use_fast_math extra-device-vectorization w/disable-warnings keep-device-functions \
    src-in-ptx/source-in-ptx restrict Wreorder Wdefault-stream-launch Wmissing-launch-bounds \
    Wext-lambda-captures-this Wno-deprecated-declarations Wno-deprecated-gpu-targets \
    res-usage/resource-usage ewp/extensible-whole-program no-compress \
    astoolspatch/compile-as-tools-patch code-ls/list-gpu-code arch-ls/list-gpu-arch \
    err-no/display-error-number no-err-no/no-display-error-number \
    aug-hls/augment-host-linker-script r/relocatable-link reloc-ptx/relocatable-ptx jobserver \
    skip-ptx-semantics-check h/help V/version enable-tile tile-only simt-only tilebc tilecubin \
    tilefatbin prune Wconversion concat utf-8 safety-compat/safety-compatibility";
const WITH_ONE: &str = "\
    sanitize MF/dependency-output o/output-file odir/output-directory ccbin/compiler-bindir \
    arbin/archiver-binary cudart cudadevrt ldir/libdevice-directory target-dir/target-directory \
    O/optimize Ofc/Ofast-compile dopt ftemplate-backtrace-limit ftemplate-depth x std m/machine \
    static-global-template-stub device-entity-has-hidden-visibility t/threads split-compile \
    split-compile-extended fdevice-time-trace keep-dir time idp/input-drive-prefix \
    ddp/dependency-drive-prefix dp/drive-prefix MT/dependency-target-name arch/gpu-architecture \
    rdc/relocatable-device-code maxrregcount ftz prec-div prec-sqrt fmad default-stream qpp-config \
    hls/host-linker-script brief-diag/brief-diagnostics jtd/jump-table-density \
    device-stack-protector compress-mode frandom-seed fdevice-sanitize stdlib apply-controls \
    fmax-errors tile-preview";
const WITH_A_LIST: &str = "\
    include/pre-include l/library D/define-macro U/undefine-macro I/include-path \
    isystem/system-include L/library-path optf/options-file";
const WITH_MANY: &str = "\
    opt-info/optimization-info Xcompiler/compiler-options Xlinker/linker-options \
    Xarchive/archive-options Xptxas/ptxas-options Xnvlink/nvlink-options run-args code/gpu-code \
    gencode/generate-code e/entries Werror diag-error diag-suppress diag-warn Xcicc/cicc-options \
    Xcudafe/cudafe-options Xfatbin/fatbin-options Xnvvm/nvvm-options \
    Xtileiras/tileiras-options Xnvprune/nvprune-options";

/// Returns the option's short name, with its dash, and its arity.
pub fn find(spelling: &str) -> Option<(&'static str, FlagArity)> {
    static ALL: LazyLock<HashMap<String, (String, FlagArity)>> = LazyLock::new(|| {
        let groups = [
            (WITH_NOTHING, FlagArity::Nothing),
            (WITH_ONE, FlagArity::One),
            (WITH_A_LIST, FlagArity::List),
            (WITH_MANY, FlagArity::Many),
        ];
        let mut all = HashMap::new();
        for (names, arity) in groups {
            for pair in names.split_whitespace() {
                let (short, long) = pair.split_once('/').unwrap_or((pair, pair));
                for spelling in [format!("-{short}"), format!("--{long}")] {
                    all.insert(spelling, (format!("-{short}"), arity));
                }
            }
        }
        all
    });
    ALL.get(spelling).map(|(short, arity)| (&short[..], *arity))
}
