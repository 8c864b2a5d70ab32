{% macro ranges(conversion, network="model.json") %}
{% if conversion.ranges %}
# The tuned model was fitted to these ranges.
"${PYTHON:-python3}" ../write_ranges.py ../ranges.json ../nodes.json {{ network }} model.quantize

{% endif %}
{% endmacro %}

{% macro export(command) %}
# The packed case lands beside the working folder, under a name made from it.
case=../${PWD##*/}_nbg_unify
rm -rf -- "$case" nbg_unify
step "$case/network_binary.nb" -- {{ command }}
mv -- "$case" nbg_unify
deliver nbg_unify/network_binary.nb
{% endmacro %}
