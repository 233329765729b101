"""report.json as one page with no scripts and nothing to fetch, so that any viewer can show it."""

import functools
from typing import Any

import jinja2

from tfx_remap.errors import shorten
from tfx_remap.report.pictures import class_colour

_MOST_ITEMS = 12


def _colour(value: int | str) -> str:
    """That of a mask's class in the sample images."""
    is_class = str(value).removeprefix("-").isdecimal()
    return "#{:02x}{:02x}{:02x}".format(*class_colour(int(value))) if is_class else "none"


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
    environment.filters["colour"] = _colour
    environment.filters["brief"] = brief
    return environment.get_template("page.html")


def brief(state: Any) -> str:
    """A number, or what a step has learnt, in one short line."""
    if isinstance(state, dict):
        return shorten(", ".join(f"{name} {brief(value)}" for name, value in state.items()), 300)
    if isinstance(state, list):
        rest = f", ... ({len(state):,})" if len(state) > _MOST_ITEMS else ""
        return f"[{', '.join(map(brief, state[:_MOST_ITEMS]))}{rest}]"
    return f"{state:.7g}" if isinstance(state, float) else "" if state is None else shorten(str(state))


def render(report: dict[str, Any]) -> str:
    return _template().render(report)
