#!/usr/bin/env bash
[ $# -ge 4 ] || { echo "usage: $0 PARTITION JOB_NAME CONFIG WORK_DIR [OPTION...]" >&2; exit 2; }
source "$(dirname "$0")/_launch.sh"
slurm "$1" "$2" train.py "$3" --work-dir="$4" "${@:5}"
