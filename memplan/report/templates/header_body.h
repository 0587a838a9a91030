#include <stddef.h>
#include <stdint.h>

#ifdef __GNUC__
#define {{ PREFIX }}_TABLE __attribute__((unused)) static const
#else
#define {{ PREFIX }}_TABLE static const
#endif

/* Banks, best first. With GCC or Clang, a bank's DEFINE(name) defines an array
 * for it in its SECTION, which the linker script must place. To use another
 * section, define that macro before this file is included. */

#define {{ PREFIX }}_BANK_COUNT {{ banks | length }}
{% for name, bank, peak, alignment in banks %}

/* {{ bank.id | c_string }} */
#define {{ PREFIX }}_BANK_{{ name }}_INDEX {{ loop.index0 }}
#define {{ PREFIX }}_BANK_{{ name }}_SIZE {{ peak }}
#define {{ PREFIX }}_BANK_{{ name }}_ALIGNMENT {{ alignment }}
{% if bank.capacity is not none and not runtime %}
#define {{ PREFIX }}_BANK_{{ name }}_CAPACITY {{ bank.capacity }}
{% endif %}
#ifndef {{ PREFIX }}_BANK_{{ name }}_SECTION
#define {{ PREFIX }}_BANK_{{ name }}_SECTION ".{{ prefix }}_{{ name }}"
#endif
{# A compiler aligns only to powers of two, and C has no empty arrays. #}
{% if alignment.bit_count() == 1 %}
#define {{ PREFIX }}_BANK_{{ name }}_DEFINE(name) \
    __attribute__((section({{ PREFIX }}_BANK_{{ name }}_SECTION), aligned({{ alignment }}))) uint8_t name[{{ peak or 1 }}]
{% endif %}
{% endfor %}

typedef struct {
    const char *id;
    uint64_t size, alignment;
} {{ prefix }}_bank;

{{ PREFIX }}_TABLE {{ prefix }}_bank {{ prefix }}_banks[] = {
{% for name, bank, peak, alignment in banks %}
    { {{- bank.id | c_string }}, {{ peak }}, {{ alignment }}},
{% endfor %}
    {NULL, 0, 0}
};

/* Buffers */

#define {{ PREFIX }}_BUFFER_COUNT {{ buffers | length }}
{% for name, id, bank, storage, offset, size, first, last in buffers %}

/* {{ id | c_string }} */
#define {{ PREFIX }}_BUFFER_{{ name }}_BANK {{ bank }}
#define {{ PREFIX }}_BUFFER_{{ name }}_OFFSET {{ offset }}
#define {{ PREFIX }}_BUFFER_{{ name }}_SIZE {{ size }}
{% endfor %}

typedef struct {
    const char *id;
    uint32_t bank;
    uint32_t storage; /* equal for tensors that are meant to share bytes, such as a view and its input */
    uint64_t offset, size;
    int64_t first, last;
} {{ prefix }}_buffer;

{{ PREFIX }}_TABLE {{ prefix }}_buffer {{ prefix }}_buffers[] = {
{% for name, id, bank, storage, offset, size, first, last in buffers %}
    { {{- id | c_string }}, {{ bank }}, {{ storage }}, {{ offset }}, {{ size }}, {{ first }}, {{ last }}},
{% endfor %}
    {NULL, 0, 0, 0, 0, 0, 0}
};
{% if pieces is not none %}

/* Pieces. A buffer owns only these bytes, counted from its own start, and only
 * at these steps. The rest may belong to another buffer. */

#define {{ PREFIX }}_PIECE_COUNT {{ pieces | length }}

typedef struct {
    uint32_t buffer;
    uint64_t offset, size;
    int64_t first, last;
} {{ prefix }}_piece;

{{ PREFIX }}_TABLE {{ prefix }}_piece {{ prefix }}_pieces[] = {
{% for piece in pieces %}
    { {{- piece | join(", ") }}},
{% endfor %}
    {0, 0, 0, 0, 0}
};
{% endif %}
{% if steps is not none %}

/* Steps. The offsets hold only if the steps run in this order. */

#define {{ PREFIX }}_STEP_COUNT {{ steps | length }}

{% for name, id in steps %}
#define {{ PREFIX }}_STEP_{{ name }}_INDEX {{ loop.index0 }} /* {{ id | c_string }} */
{% endfor %}

{{ PREFIX }}_TABLE char *const {{ prefix }}_steps[] = {
{% for name, id in steps %}
    {{ id | c_string }},
{% endfor %}
    NULL
};
{% endif %}

#undef {{ PREFIX }}_TABLE
