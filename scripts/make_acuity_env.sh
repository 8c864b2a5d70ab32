#!/usr/bin/env bash
# Build a Python environment for one of the vendor's tools. Each pins packages that prep's own
# environment cannot share.
set -euo pipefail

usage() {
    cat >&2 <<'TEXT'
usage: make_acuity_env.sh DIR [new|6.33|old|onnx16]

  new     acuitylite 6.57.1, for `prep convert` (the default)   Python 3.10   3.4 GB
  6.33    acuitylite 6.33.0, for a .nb in an older format       Python 3.10   2.8 GB
  old     acuitylite 6.6.0, the nearest to Khadas's toolkits    Python 3.8    2.1 GB
  onnx16  onnx 1.6.0, which Khadas's toolkits pin               Python 3.6    0.3 GB

Needs x86-64 Linux, and either micromamba or that version of Python: on the PATH as python3.10,
python3.8 or python3.6, or named by $PYTHON. acuitylite also needs gcc and make.
Prints the variable to export:  eval "$(make_acuity_env.sh ~/acuity)"
TEXT
    exit 2
}

fail() {
    echo "make_acuity_env.sh: $1" >&2
    exit 2
}

[[ $# -ge 1 && $# -le 2 && $1 != -* ]] || usage
folder=$(realpath -m -- "$1")

# acuitylite 6.57.1 imports torch without declaring it. conda-forge's build has no CUDA in it,
# which saves 1.5 GB.
case ${2:-new} in
new)
    variable=PREP_ACUITY_PYTHON version=3.10 module=acuitylib.vsi_nn
    packages=(acuitylite==6.57.1)
    from_conda=('pytorch=2.3.1=cpu_generic*' numpy=1.26) without_conda=(torch==2.3.0)
    ;;
6.33) # It imports lmdb without declaring it.
    variable=PREP_ACUITY_PYTHON version=3.10 module=acuitylib.vsi_nn
    packages=(acuitylite==6.33.0 tensorflow==2.12.0 'protobuf<3.21' 'numpy<1.24' scipy==1.10.1 lmdb)
    from_conda=() without_conda=()
    ;;
old)
    variable=PREP_ACUITY_OLD_PYTHON version=3.8 module=acuitylib.vsi_nn
    packages=(acuitylite==6.6.0 tensorflow==2.8.0 'protobuf<3.21' 'numpy<1.24' scipy==1.10.1)
    from_conda=() without_conda=()
    ;;
onnx16)
    variable=PREP_ONNX16_PYTHON version=3.6 module=onnx
    packages=(onnx==1.6.0 'protobuf<3.21')
    from_conda=() without_conda=()
    ;;
*) usage ;;
esac

[[ $(uname -sm) == "Linux x86_64" ]] || fail "these packages exist for x86-64 Linux only"

if [[ ! -x $folder/bin/python ]]; then
    [[ ! -e $folder || -z $(ls -A -- "$folder") ]] ||
        fail "$folder holds other files; name a new or empty folder"
    if [[ -z ${PYTHON:-} ]] && command -v micromamba >/dev/null; then
        [[ ! -d $folder ]] || rmdir -- "$folder"
        micromamba create --yes --quiet --prefix "$folder" --override-channels -c conda-forge \
            "python=$version" pip "${from_conda[@]}" >&2
    else
        "${PYTHON:-python$version}" -c '' 2>/dev/null ||
            fail "needs micromamba or Python $version; install one, or set PYTHON to the interpreter"
        "${PYTHON:-python$version}" -m venv "$folder" >&2
    fi
fi

found=$("$folder/bin/python" -c 'import sys; print("%d.%d" % sys.version_info[:2])')
[[ $found == "$version" ]] || fail "$folder has Python $found, not $version; name a new folder"
[[ -d $folder/conda-meta ]] || packages+=("${without_conda[@]}")

# An older pip does not know today's wheels. This one is the last for Python 3.6.
"$folder/bin/python" -c 'import pip, sys; sys.exit(int(pip.__version__.split(".")[0]) < 21)' ||
    "$folder/bin/python" -m pip install --quiet pip==21.3.1 >&2
"$folder/bin/python" -m pip install --quiet "${packages[@]}" >&2
log=$("$folder/bin/python" -c "import $module" 2>&1) || fail "$module does not import: $log"

printf 'export %s=%q\n' "$variable" "$folder/bin/python"
