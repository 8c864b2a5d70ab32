{% extends "common.sh" %}
{% block programs %}
convert=$(program convert)
{% endblock %}
{% block steps %}
{% if conversion.tuned %}
echo "convert.sh: KSNN cannot take ranges.json, so this is less accurate than pegasus/convert.sh" >&2

{% endif %}
# The converter runs in its own folder, and writes there.
here=$PWD
cd -P -- "${convert%/*}"
outputs=$PWD/outputs/model
step "$outputs/model.nb" "$outputs/libnn_model.so" -- "$convert" \
    --model "${here%/*}/{{ conversion.model }}" \
    --source-files "${here%/*}/{{ dataset }}" {{ converting | flags }}

cd -- "$here"
cp -- "$outputs/libnn_model.so" .
deliver "$outputs/model.nb"
{% endblock %}
