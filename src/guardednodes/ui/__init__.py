"""The on-call page, as an ASGI app. It needs the `ui` extra."""

try:
    from ._app import app
except ModuleNotFoundError as error:
    if error.name not in ("starlette", "jinja2"):
        raise
    raise ImportError('The page needs the ui extra. Run pip install ".[ui]" in a clone of guardednodes.') from error

__all__ = ["app"]
