"""Renders the Jinja templates in firmware_templates."""

from functools import cache
from importlib.metadata import version
from pathlib import Path

import jinja2

from owc_embed.backends.c import text
from owc_embed.backends.c.line_wrapping import wrap_long_lines
from owc_embed.backends.c.options import CodegenOptions
from owc_embed.backends.c.placement import mark_definitions

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_TEMPLATE_DIRECTORIES = (
    _PACKAGE_DIRECTORY / "firmware_templates",  # in a wheel
    _PACKAGE_DIRECTORY.parent / "firmware_templates",  # in a checkout
)


def render_template(template: str, name: str, **values: object) -> str:
    """Renders `template` with `values`, the export's `name`, and that name in upper case as `NAME`."""
    return _create_environment().get_template(template).render(name=name, NAME=name.upper(), **values)


def render_c_template(template: str, options: CodegenOptions, **values: object) -> str:
    """Renders a C file, whose template also sees `options`, marks its definitions, and wraps its long lines."""
    source = render_template(template, options.name, options=options, **values)
    return wrap_long_lines(mark_definitions(source, options.name))


@cache
def _create_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATE_DIRECTORIES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals["generator_version"] = version("owc-embed")
    environment.filters.update(
        calls=text.format_macro_calls,
        comment=text.escape_comment,
        double=text.format_float64,
        integer_type=text.select_integer_type,
        integers=text.format_integer_array,
        literal=text.format_real_literal,
        reals=text.format_real_array,
        single=text.format_float32,
        string=text.format_string_literal,
        threshold_keys=text.format_threshold_keys,
    )
    return environment
