/* What firmware needs to run a model with TFLite Micro, written by memplan. Do not edit.
 *
{% for sentence in verdict.sentences %}
 * {{ sentence | comment }}
{% endfor %}
{% if verdict.arena_before %}
 * That is for the planned model. The model as it was given needs {{ verdict.arena_before }} bytes.
{% endif %}
 */

{% if verdict.arena is not none %}
{% if banked %}
/* The bank that the runtime is given as its arena. The planner below adds the others. */
{% endif %}
#define {{ PREFIX }}_ARENA_SIZE {{ size }}
{% endif %}
#define {{ PREFIX }}_ARENA_ALIGNMENT {{ verdict.alignment }}
#define {{ PREFIX }}_ARENA_TARGET {{ verdict.where | c_string }}
{% if verdict.two_arenas %}

/* The sizes for the MicroAllocator::Create that takes two arenas. Align both as above. */
#define {{ PREFIX }}_PERSISTENT_ARENA_SIZE {{ verdict.two_arenas[0] }}
#define {{ PREFIX }}_NON_PERSISTENT_ARENA_SIZE {{ verdict.two_arenas[1] }}
{% endif %}

/* The sizes for MicroMutableOpResolver<> and for MicroResourceVariables::Create. */
#define {{ PREFIX }}_OPERATOR_COUNT {{ methods | length + own_kernels | length }}
#define {{ PREFIX }}_VARIABLE_COUNT {{ variables }}
{% if array %}

/* The model, which `-o NAME.cc` defines. */
#ifdef __cplusplus
extern "C" {
#endif
extern const unsigned char {{ array }}[];
extern const unsigned int {{ array }}_len;
#ifdef __cplusplus
}
#endif
{% endif %}

#ifdef __cplusplus
extern "C++" {

/* Registers the model's operators, and returns kTfLiteOk or the first failure. */
{% for name in own_kernels %}
/* The count has room for your own kernel too: resolver.AddCustom({{ name | c_string }}, ...). */
{% endfor %}
{% set first = methods[0] if methods else "AddAbs" %}
template <typename Resolver>
auto {{ prefix }}_add_operators(Resolver &resolver) -> decltype(resolver.{{ first }}()) {
    using Status = decltype(resolver.{{ first }}());
    Status status = Status();
{% for method in methods %}
    if (status == Status()) status = resolver.{{ method }}();
{% endfor %}
    return status;
}

}
#endif
{% if banked %}

{% include "planner.h" %}
{% endif %}
