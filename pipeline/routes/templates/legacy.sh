{% extends "common.sh" %}
{% from "export.sh" import export, ranges %}
{% block programs %}
convertonnx=$(program convertonnx)
tensorzone=$(program tensorzonex)
export_ovxlib=$(program ovxgenerator)
{% endblock %}
{% block steps %}
# Fills `arguments` from a file that holds one a line.
read_arguments() {
    [[ -f $1 ]] || fail "$1 is missing; copy prep's whole output folder" 2
    mapfile -t arguments < <(sed -e '1s/^\xef\xbb\xbf//' -e 's/\r$//' -e '/^$/d' -- "$1")
}

read_arguments convertonnx.args
step model.json model.data -- "$convertonnx" "${arguments[@]}"

read_arguments tensorzone.args
step model.quantize -- "$tensorzone" "${arguments[@]}"

{{ ranges(conversion) -}}
read_arguments export_ovxlib.args
{{ export('"$export_ovxlib" "${arguments[@]}" --viv-sdk "${export_ovxlib%/*}/vcmdtools"') -}}
{% endblock %}
