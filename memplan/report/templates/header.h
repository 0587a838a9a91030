/* A memory plan, written and verified by memplan. Do not edit.
 *
 * Give each bank SIZE bytes at an address that is a multiple of its ALIGNMENT.
 * A buffer starts at its bank's address plus its OFFSET, and is live from step
 * `first` to step `last`, both included. Each table ends with a row of zeros,
 * which its COUNT leaves out.
{% if options %}
 *
 * The plan was made with these options:
{% for name, value in options.items() %}
 *   {{ name }} = {{ value }}
{% endfor %}
{% endif %}
 */
#ifndef {{ guard }}
#define {{ guard }}

{{ body }}
#endif
