{% extends "common.sh" %}
{% from "export.sh" import export, ranges %}
{% block usage %}
{% if conversion.hybrid %}
# With HYBRID=1, the manifest's int16_layers run in int16: more accurate, and slower.
{% endif %}
{% endblock %}
{% block programs %}
pegasus=$(program pegasus)
{% endblock %}
{% block steps %}
step model.json model.data -- "$pegasus" import onnx {{ importing | flags }}

# The input's layer id is given out at import, so it is taken from a generated file. The rest of that
# file is not: it has a default channel order, and calls every layout nchw.
step generated_inputmeta.yml -- "$pegasus" generate inputmeta {{ generating | flags }}
lid=$(sed -n 's/^[ -]*lid: *//p' generated_inputmeta.yml)
[[ -n $lid && $lid != *$'\n'* ]] || fail "generated_inputmeta.yml does not name exactly one input"
template=$(<inputmeta.template)
printf '%s\n' "${template%%{{ lid }}*}$lid${template#*{{ lid }}}" >model_inputmeta.yml

step model.quantize -- "$pegasus" quantize {{ quantizing | flags }}

network=model.json
if [[ ${HYBRID:-0} != 0 ]]; then
{% if conversion.hybrid %}
    "${PYTHON:-python3}" ../write_ranges.py ../manifest.json ../nodes.json model.json model.quantize --int16
    network=model.quantize.json
    step "$network" -- "$pegasus" quantize {{ widening | flags | indent(4) }}
{% else %}
    fail "HYBRID: prep found no layers that int16 would help; leave it unset" 2
{% endif %}
fi

{{ ranges(conversion, '"$network"') -}}
{{ export('"$pegasus" export ovxlib --model "$network" ' ~ exporting | flags ~ ' \\\n    --viv-sdk "${pegasus%/*}/vcmdtools"') -}}
{% endblock %}
