{% extends "common.sh" %}
{% from "export.sh" import export, ranges %}
{% block usage %}
{% if conversion.has_tflite %}
# With TFLITE=1, it starts from the model.tflite beside it, which holds every encoding, and skips quantizing.
{% endif %}
{% if conversion.is_hybrid %}
# The manifest's int16_layers run in int16, as the config's target.int16_layers asked.
{% elif conversion.int16_layers %}
# With HYBRID=1, the manifest's int16_layers run in int16: more accurate, and slower.
{% endif %}
{% endblock %}
{% block programs %}
pegasus=$(program pegasus)

if [[ ${TFLITE:-0} != 0 ]]; then
{% if conversion.has_tflite %}
    [[ ${HYBRID:-0} == 0 ]] || fail "HYBRID: model.tflite is uint8 throughout; leave HYBRID or TFLITE unset" 2
{% else %}
    fail "TFLITE: prep wrote no model.tflite for this model; leave it unset" 2
{% endif %}
fi
{% endblock %}
{% block steps %}
if [[ ${TFLITE:-0} == 0 ]]; then
    step model.json model.data -- "$pegasus" import onnx {{ importing | flags | indent(4) }}
else
    step model.json model.data model.quantize -- "$pegasus" import tflite {{ importing_tflite | flags | indent(4) }}
fi

# The input's layer id is given out at import, so it is taken from a generated file. The rest of that
# file is not: it has a default channel order, and calls every layout nchw.
step generated_inputmeta.yml -- "$pegasus" generate inputmeta {{ generating | flags }}
lid=$(sed -n 's/^[ -]*lid: *//p' generated_inputmeta.yml)
[[ -n $lid && $lid != *$'\n'* ]] || fail "generated_inputmeta.yml does not name exactly one input"
template=$(<inputmeta.template)
printf '%s\n' "${template%%{{ lid }}*}$lid${template#*{{ lid }}}" >model_inputmeta.yml

network=model.json
if [[ ${TFLITE:-0} == 0 ]]; then
    step model.quantize -- "$pegasus" quantize {{ quantizing | flags | indent(4) }}

{% if conversion.is_hybrid %}
    HYBRID=1  # The simulation and the weights count on it.
{% endif %}
    if [[ ${HYBRID:-0} != 0 ]]; then
{% if conversion.int16_layers %}
        "${PYTHON:-python3}" ../write_ranges.py ../manifest.json ../nodes.json model.json model.quantize --int16
        network=model.quantize.json
        step "$network" -- "$pegasus" quantize {{ widening | flags | indent(8) }}
{% else %}
        fail "HYBRID: prep found no layers that int16 would help; leave it unset" 2
{% endif %}
    fi
{% if conversion.ranges %}

    {{ ranges(conversion, '"$network"') | trim | indent(4) }}
{% endif %}
fi

{% block exporting %}
{{ export('"$pegasus" export ovxlib --model "$network" ' ~ exporting | flags ~ ' \\\n    --viv-sdk "${pegasus%/*}/vcmdtools"') -}}
{% endblock %}
{% endblock %}
