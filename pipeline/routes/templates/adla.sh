{% extends "common.sh" %}
{% block usage %}
# This script has never run with the real converter. Its flags are those of Khadas's own convert_adla.sh.
{% endblock %}
{% block deliver %}
# Hands over the one network that the converter wrote, whose name is of its own choice.
deliver() {
    [[ $# == 1 && -s $1 ]] || fail "adla_convert reported success but did not write exactly one .adla into $PWD/converted"
    [[ $(od -A n -t x1 -j 4 -N 4 -- "$1" 2>/dev/null) == " 41 44 4c 41" ]] || fail "$1 is not an ADLA network"
    # Amlogic's sample holds the scales of its input and outputs bit for bit. These are the bytes of this model's.
    local bytes scale
    bytes=$(od -A n -v -t x1 -- "$1" | tr -d '\n')
    for scale in {{ scales | join(" ") }}; do
        grep -qF -- "$scale" <<<"$bytes" && continue
        echo "convert.sh: warning: $1 lacks a scale of model.tflite, so the converter may have quantized it anew and lost the tuning; check it on the board" >&2
        break
    done
    cp -- "$1" model.adla
    echo "convert.sh: wrote $PWD/model.adla"
}
{% endblock %}
{% block programs %}
convert=$(program adla_convert)
{% endblock %}
{% block steps %}
[[ -f ../{{ model }} ]] || fail "../{{ model }} is missing; copy prep's whole output folder" 2
rm -rf -- converted
step -- "$convert" {{ converting | flags }}
deliver converted/*.adla
{% endblock %}
