# shellcheck shell=sh

# build NVCC SOURCE OUTPUT PTX TARGET CARD FLAGS...
# Builds for the architecture TARGET, from the virtual one PTX. For another CARD, it assembles that PTX.
build() {
    nvcc=$1 source=$2 output=$3 ptx=$4 target=$5 card=$6
    shift 6
    # NVIDIA's wheels keep their libraries where their nvcc does not look.
    libraries=-L$(dirname "$(command -v "$nvcc")")/../lib
    if [ "${target%[af]}" = "$card" ] || [ "$target" = "${card%?}0f" ]; then
        "$nvcc" "$@" "-gencode=arch=$ptx,code=$target" "$libraries" -x cu "$source" -o "$output"
        return
    fi
    "$nvcc" "$@" "-gencode=arch=$ptx,code=$ptx" -ptx -x cu "$source" -o "$output.ptx" || return
    case $target:$card in *[af]:sm_90 | *[af]:sm_1??) card=${card}a ;; esac
    # nvcc's own steps for the card, with the target's PTX put in just before ptxas.
    "$nvcc" "$@" "-gencode=arch=compute${card#sm},code=$card" "$libraries" -x cu "$source" -o "$output" --keep --dryrun 2>&1 |
        sed -n 's/^#\$ //p' |
        sed -E -e 's/^(PATH|CICC_PATH|NVVMIR_LIBRARY_DIR)=(.*)/export \1="\2"/' \
            -e '/^[A-Z_]+=/d' -e '/^rm /d' \
            -e "s|^ptxas .*\"([^\"]*\\.ptx)\"|sed 's/^.target sm${ptx#compute}/.target $card/' $output.ptx >\"\\1\"; &|" |
        sh -e
}
