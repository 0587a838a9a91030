/* A schedule, written and verified by memplan. Do not edit.
 *
 * Put each source at its offset in the backing memory, then carry out the
 * actions in order. A transfer may go on while later steps run, until an action
 * needs its bytes or its place. Each table ends with a row of zeros, which its
 * COUNT leaves out.
{% if options %}
 *
 * The schedule was made with these options:
{% for name, value in options.items() %}
 *   {{ name }} = {{ value }}
{% endfor %}
{% endif %}
 */
#ifndef {{ PREFIX }}_SCHEDULE_{{ digest }}_H
#define {{ PREFIX }}_SCHEDULE_{{ digest }}_H

#include <stddef.h>
#include <stdint.h>

#ifdef __GNUC__
#define {{ PREFIX }}_TABLE __attribute__((unused)) static const
#else
#define {{ PREFIX }}_TABLE static const
#endif

#define {{ PREFIX }}_SCRATCHPAD_SIZE {{ result.capacity }}
#define {{ PREFIX }}_BACKING_SIZE {{ result.backing_peak }}
#define {{ PREFIX }}_MEMORY_ALIGNMENT {{ alignment }} /* of both memories */
#define {{ PREFIX }}_BYTES_MOVED {{ result.moved }}

/* Tensors */

#define {{ PREFIX }}_TENSOR_COUNT {{ tensors | length }}
{% for name, id, size, backing in tensors %}
#define {{ PREFIX }}_TENSOR_{{ name }}_INDEX {{ loop.index0 }}
{% endfor %}

typedef struct {
    const char *id;
    uint64_t size;
    int64_t backing_offset; /* where a source starts and a retained tensor ends, and else -1 */
} {{ prefix }}_tensor;

{{ PREFIX }}_TABLE {{ prefix }}_tensor {{ prefix }}_tensors[] = {
{% for name, id, size, backing in tensors %}
    { {{- id | c_string }}, {{ size }}, {{ backing }}},
{% endfor %}
    {NULL, 0, 0}
};

/* Steps. The operands of each are its inputs, its outputs and its scratch, in the
 * graph's order. A constant that is not streamed has the offset -1. */

#define {{ PREFIX }}_STEP_COUNT {{ steps | length }}
{% for name, step, first in steps %}
#define {{ PREFIX }}_STEP_{{ name }}_INDEX {{ loop.index0 }}
{% endfor %}

typedef struct {
    uint32_t tensor;
    int64_t offset; /* in the scratchpad */
} {{ prefix }}_operand;

{{ PREFIX }}_TABLE {{ prefix }}_operand {{ prefix }}_operands[] = {
{% for tensor, offset in operands %}
    { {{- tensor }}, {{ offset }}},
{% endfor %}
    {0, 0}
};

typedef struct {
    const char *id;
    uint32_t first_operand, input_count, output_count, scratch_count;
} {{ prefix }}_step;

{{ PREFIX }}_TABLE {{ prefix }}_step {{ prefix }}_schedule_steps[] = {
{% for name, step, first in steps %}
    { {{- step.id | c_string }}, {{ first }}, {{ step.inputs | length }}, {{ step.outputs | length }}, {{ step.scratch | length }}},
{% endfor %}
    {NULL, 0, 0, 0, 0}
};

/* Actions */

#define {{ PREFIX }}_ACTION_COUNT {{ actions | length }}

enum { {{ PREFIX }}_LOAD = 1, {{ PREFIX }}_RUN, {{ PREFIX }}_STORE };

typedef struct {
    uint32_t kind;
    uint32_t index; /* of the step that runs, or the tensor that moves */
    uint64_t offset, backing_offset, size;
} {{ prefix }}_action;

{{ PREFIX }}_TABLE {{ prefix }}_action {{ prefix }}_actions[] = {
{% for kind, numbers in actions %}
    { {{- PREFIX }}_{{ kind | upper }}, {{ numbers | join(", ") }}},
{% endfor %}
    {0, 0, 0, 0, 0}
};

#undef {{ PREFIX }}_TABLE
#endif
