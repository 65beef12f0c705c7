"""The shared Jinja2 environment, with autoescaping for both HTML and SVG."""

import re

import jinja2
from markupsafe import Markup, escape

templates = jinja2.Environment(
    loader=jinja2.PackageLoader("grader.reports"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters["number"] = lambda value: f"{value:,.2f}".rstrip("0").rstrip(".")
templates.filters["prose"] = lambda text: Markup(
    re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text)))
)


def compile_report_templates() -> None:
    """Compile the templates of a student's report, which the environment then caches."""
    for name in ("page.html", "report.html", "chart.svg", "grid.svg"):
        templates.get_template(name)
