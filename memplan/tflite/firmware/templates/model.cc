/* A TFLite Micro model, written by memplan. Do not edit.
 *
{% for sentence in verdict.sentences %}
 * {{ sentence | comment }}
{% endfor %}
 * Align the arena to {{ verdict.alignment }} bytes.
 *
 * The header that `-o NAME.h` writes declares this array. */

#ifdef __cplusplus
extern "C" {
#else
#include <stdalign.h>
#endif

extern const unsigned char {{ name }}[];
extern const unsigned int {{ name }}_len;
const unsigned int {{ name }}_len = {{ length }};
{% if verdict.arena is not none and not verdict.banks %}
extern const unsigned int {{ name }}_arena_bytes;
const unsigned int {{ name }}_arena_bytes = {{ verdict.arena }};
{% endif %}

alignas(16) const unsigned char {{ name }}[] = {
{{ rows }}
};

#ifdef __cplusplus
}
#endif
