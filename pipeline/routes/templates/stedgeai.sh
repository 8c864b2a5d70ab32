{% extends "common.sh" %}
{% block usage %}
# This script has never run with the real converter. Its flags are those that users of ST Edge AI Core have published.
{% endblock %}
{% block programs %}
stedgeai=$(program stedgeai)
{% endblock %}
{% block steps %}
[[ -f ../{{ model }} ]] || fail "../{{ model }} is missing; copy prep's whole output folder" 2
step converted/model.nb -- "$stedgeai" generate {{ converting | flags }}
deliver converted/model.nb
{% endblock %}
