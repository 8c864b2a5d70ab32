{% extends "common.sh" %}
{% block programs %}
convert=$(program convert)
{% endblock %}
{% block steps %}
{% if model != "model.onnx" %}
# KSNN takes no ranges. These pictures give it those that this model was fitted for: add none, and change none.
{% endif %}
# The converter runs in its own folder, and writes there.
here=$PWD
cd -P -- "${convert%/*}"
outputs=$PWD/outputs/model
step "$outputs/model.nb" "$outputs/libnn_model.so" -- "$convert" \
    --model "${here%/*}/{{ model }}" \
    --source-files "${here%/*}/{{ dataset }}" {{ converting | flags }}

cd -- "$here"
cp -- "$outputs/libnn_model.so" .
deliver "$outputs/model.nb"
{% endblock %}
