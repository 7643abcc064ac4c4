# shellcheck shell=sh

# build NVCC SOURCE OUTPUT TARGET CARD FLAGS...
# Builds for the architecture TARGET. If CARD is another, TARGET's PTX is assembled for CARD.
build() {
    nvcc=$1 source=$2 output=$3 target=$4 card=$5
    shift 5
    # NVIDIA's wheels keep their libraries where their nvcc does not look.
    libraries=-L$(dirname "$(command -v "$nvcc")")/../lib
    if [ "${target%[af]}" = "$card" ]; then
        "$nvcc" "$@" "-arch=$target" "$libraries" -x cu "$source" -o "$output"
        return
    fi
    "$nvcc" "$@" "-arch=$target" -ptx -x cu "$source" -o "$output.ptx" || return
    # nvcc's own steps for the card, with the target's PTX put in just before ptxas.
    "$nvcc" "$@" "-arch=$card" "$libraries" -x cu "$source" -o "$output" --keep --dryrun 2>&1 |
        sed -n 's/^#\$ //p' |
        sed -E -e 's/^(PATH|CICC_PATH|NVVMIR_LIBRARY_DIR)=(.*)/export \1="\2"/' \
            -e '/^[A-Z_]+=/d' -e '/^rm /d' \
            -e "s|^ptxas .*\"([^\"]*\\.ptx)\"|sed 's/^.target $target/.target $card/' $output.ptx >\"\\1\"; &|" |
        sh -e
}
