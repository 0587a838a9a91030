"""The templates, and the filters that keep users' text as text in them."""

from __future__ import annotations

from functools import cache

import jinja2
from markupsafe import Markup

from memplan.core.units import format_size
from memplan.report.blocks import cell_text, percent
from memplan.report.escape import c_string, one_line, prose
from memplan.report.labels import fitted
from memplan.report.palette import DARK, LIGHT


def render(template: str, /, **values: object) -> str:
    return render_from("memplan.report", template, **values)


def render_from(package: str, template: str, /, **values: object) -> str:
    """Render a file in that package's folder `templates`."""
    return _environment(package).get_template(template).render(values)


def _gap(percent: float) -> str:
    if percent >= 100:
        return f"+{percent:,.0f}%"
    return f"+{percent:.1f}%" if percent >= 0.1 else "<0.1%" if percent else "0%"


@cache
def _environment(package: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        autoescape=jinja2.select_autoescape(["html", "svg"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(LIGHT=LIGHT, DARK=DARK, percent=percent)
    environment.filters.update(
        c_string=c_string,
        comment=lambda text: c_string(text)[1:-1].replace(r"\042", '"'),
        text=one_line,
        prose=lambda sentence: Markup(prose(sentence)),
        size=format_size,
        number="{:,}".format,
        cell=cell_text,
        gap=_gap,
        fitted=fitted,
        px=lambda position: f"{round(position, 1):g}",
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment
