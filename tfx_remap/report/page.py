"""report.json as one page with no scripts and nothing to fetch, so that any viewer can show it."""

import functools
from typing import Any

import jinja2


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tfx_remap.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = "{:,}".format
    environment.filters["percent"] = lambda share: "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"
    return environment.get_template("page.html")


def render(report: dict[str, Any]) -> str:
    return _template().render(report)
