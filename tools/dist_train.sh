#!/usr/bin/env bash
[ $# -ge 2 ] || { echo "usage: $0 CONFIG PROCESSES [OPTION...]" >&2; exit 2; }
source "$(dirname "$0")/_launch.sh"
torchrun "$2" train.py "$1" "${@:3}"
