{% extends "pegasus.sh" %}
{% block usage %}
# VIV_SDK names the cmdtools folder of the Vivante IDE. Allwinner's Docker image sets both variables, in an
# interactive shell. This script has never run with the real toolkit.
{{ super() }}
{%- endblock %}
{% block programs %}
{{ super() }}
[[ -d $sdk ]] || fail "set VIV_SDK to the cmdtools folder of the Vivante IDE" 2

# Allwinner ships pegasus as a Python file.
found=$pegasus pegasus=pegasus
pegasus() {
    if [[ $found == *.py ]]; then "${PYTHON:-python3}" "$found" "$@"; else "$found" "$@"; fi
}

# Some images know the chip only by its name without _PLUS.
chip={{ board.chip.npu.toolkit_name }}
if [[ ! -e $sdk/common/cfg/$chip.config && -e $sdk/common/cfg/${chip/_PLUS}.config ]]; then
    chip=${chip/_PLUS}
fi
export VIV_SDK=$sdk VSIMULATOR_CONFIG=$chip VSIMULATOR_SHADER_CORE_COUNT=1
{% endblock %}
{% block folders %}
sdk=$([[ -d ${VIV_SDK:-} ]] && CDPATH= cd -P -- "$VIV_SDK" && pwd) || true
{% endblock %}
{% block exporting %}
# Allwinner's guide turns this check off for a network with layers in int16.
[[ $network == model.json ]] || export VSI_NN_ENABLE_OPCHECK=0
rm -rf -- case case_nbg_unify nbg_unify
step case_nbg_unify/network_binary.nb -- "$pegasus" export ovxlib --model "$network" {{ exporting | flags }} \
    --optimize "$chip" --viv-sdk "$sdk"
mv -- case_nbg_unify nbg_unify
deliver nbg_unify/network_binary.nb
{% endblock %}
