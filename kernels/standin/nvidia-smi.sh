#!/bin/sh
# Answers a build that asks nvidia-smi which card there is, with the stand-in device.
number=${REDUCE_DEVICE_ARCHITECTURE:-90} release=${REDUCE_TOOLKIT_RELEASE:-13.0.0}
fields='' has_header=true is_a_list=false
for word; do
    case $word in
    --query-gpu=*) fields=${word#*=} ;;
    --query-gpu) fields=next ;;
    *noheader*) has_header=false ;;
    -L | --list-gpus) is_a_list=true ;;
    *) [ "$fields" = next ] && fields=$word ;;
    esac
done

if $is_a_list; then
    echo "GPU 0: reduce sm_$number (UUID: GPU-0)"
elif [ -z "$fields" ]; then
    echo "NVIDIA-SMI 0.0    Driver Version: 0.0    CUDA Version: ${release%.*}"
    echo "0  reduce sm_$number"
else
    $has_header && echo "$fields" | sed 's/,/, /g'
    line=''
    for field in $(echo "$fields" | tr , ' '); do
        case $field in
        compute_cap) value=${number%?}.${number#"${number%?}"} ;;
        name | gpu_name) value="reduce sm_$number" ;;
        index) value=0 ;;
        count) value=1 ;;
        *) value='[N/A]' ;;
        esac
        line=${line:+$line, }$value
    done
    echo "$line"
fi
