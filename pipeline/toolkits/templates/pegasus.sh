{% extends "common.sh" %}
{% from "export.sh" import export, ranges %}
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

{{ ranges(conversion) -}}
{{ export('"$pegasus" export ovxlib ' ~ exporting | flags ~ ' \\\n    --viv-sdk "${pegasus%/*}/vcmdtools"') -}}
{% endblock %}
