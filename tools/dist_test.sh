#!/usr/bin/env bash
[ $# -ge 3 ] || { echo "usage: $0 CONFIG CKPT PROCESSES [OPTION...]" >&2; exit 2; }
source "$(dirname "$0")/_launch.sh"
torchrun "$3" test.py "$1" "$2" "${@:4}"
