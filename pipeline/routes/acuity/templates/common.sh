#!/usr/bin/env bash
# Converts ../{{ model | default(conversion.model) }} for a {{ conversion.target.board | upper }} with {{ toolkit }}. Written by prep.
#
#     ACUITY_PATH=/path/to/aml_npu_sdk/acuity-toolkit/bin bash convert.sh
#
# The result is model.nb, beside this script.
{% block usage %}{% endblock %}
set -euo pipefail

fail() {
    echo "convert.sh: $1" >&2
    exit "${2:-1}"
}

[[ -d ${ACUITY_PATH:-} ]] || fail "set ACUITY_PATH to the toolkit's folder, aml_npu_sdk/acuity-toolkit/bin" 2
toolkit=$(CDPATH= cd -P -- "$ACUITY_PATH" && pwd)
CDPATH= cd -P -- "$(dirname -- "$(readlink -f -- "${BASH_SOURCE[0]}")")"

# Prints the path of one of the toolkit's programs.
program() {
    local path
    for path in "$toolkit"/{,bin/,python/,../python/}"$1"{,.py}; do
        if [[ -f $path ]]; then
            echo "$path"
            return
        fi
    done
    fail "ACUITY_PATH: $toolkit has no $1; give the bin folder of {{ toolkit }}, or use another of prep's scripts" 2
}

# step FILE... -- COMMAND...: runs a command that must write these files. The converters can print
# success and write nothing, and they keep a .quantize that they find, so old files go first.
step() {
    local files=() file
    while [[ $1 != -- ]]; do
        files+=("$1")
        shift
    done
    shift
    rm -f -- "${files[@]}"
    "$@" || fail "${1##*/} failed with status $?"
    for file in "${files[@]}"; do
        [[ -s $file ]] || fail "${1##*/} reported success but did not write $file"
    done
}

# Hands over a compiled network, unless its header names another chip.
deliver() {
    local chip
    if [[ $(od -A n -t x1 -N 4 -- "$1") == " 56 50 4d 4e" ]]; then
        chip=$(od -A n -t x4 -j 8 -N 4 -- "$1")
        [[ $chip == " {{ '%08x' % conversion.target.chip.id }}" ]] ||
            fail "$1 is for chip 0x${chip# }, not {{ '0x%x' % conversion.target.chip.id }}; this toolkit does not know the board"
    fi
    cp -- "$1" model.nb
    echo "convert.sh: wrote $PWD/model.nb"
}

{% block programs %}{% endblock %}

# After a failure, an earlier result must not pass for this one.
[[ ! -e model.nb ]] || mv -f model.nb model.nb.old

{% block steps %}{% endblock %}
