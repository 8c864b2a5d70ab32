#!/usr/bin/env bash
# Converts ../{{ model }} for {{ board.called }} with {{ toolkit.name }}. Written by prep.
#
#     {{ toolkit.variable }}=/path/to/{{ toolkit.folder }} bash convert.sh
#
# The result is {{ toolkit.result }}, beside this script.
{% block usage %}{% endblock %}
set -euo pipefail

fail() {
    echo "convert.sh: $1" >&2
    exit "${2:-1}"
}

[[ -d {{ "${" ~ toolkit.variable ~ ":-}" }} ]] || fail "set {{ toolkit.variable }} to the toolkit's folder, {{ toolkit.folder }}" 2
toolkit=$(CDPATH= cd -P -- "${{ toolkit.variable }}" && pwd)
{% block folders %}{% endblock %}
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
    fail "{{ toolkit.variable }}: $toolkit has no $1; give the bin folder of {{ toolkit.name }}{{ ", or use another of prep's scripts" if "legacy" in board.routes }}" 2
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

{% block deliver %}
# Hands over a compiled network, unless its header names another chip.
deliver() {
    local chip
    if [[ $(od -A n -t x1 -N 4 -- "$1") == " 56 50 4d 4e" ]]; then
        chip=$(od -A n -t x4 -j 8 -N 4 -- "$1")
        [[ $chip == " {{ '%08x' % board.chip.npu.id }}" ]] ||
            fail "$1 is for chip 0x${chip# }, not {{ '0x%x' % board.chip.npu.id }}; this toolkit does not know the board"
    fi
    cp -- "$1" model.nb
    echo "convert.sh: wrote $PWD/model.nb"
}
{% endblock %}

{% block programs %}{% endblock %}

# After a failure, an earlier result must not pass for this one.
[[ ! -e {{ toolkit.result }} ]] || mv -f {{ toolkit.result }} {{ toolkit.result }}.old

{% block steps %}{% endblock %}
