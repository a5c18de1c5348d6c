"""How a chat model is asked for a translation. The templates are in `models/prompts.toml`."""

from functools import cache
from typing import Any

from edge_runtime.data import read_toml, shipped
from edge_runtime.languages import NAMES, spoken
from edge_runtime.translator.engine import Request


@cache
def _templates() -> dict[str, Any]:
    return read_toml(shipped("models") / "prompts.toml")


def question(name: str, request: Request, source: str, target: str) -> str:
    """What changes least comes first, so that the cached prefix is as long as it can be."""
    forms, names = _templates()[name], _templates()["chinese_names"]
    is_chinese = "zh" in (spoken(source), spoken(target)) or "yue" in (source, target)
    if "zh" in forms and (is_chinese or (forms.get("extras_in_chinese") and (request.terms or request.context))):
        form, language = forms["zh"], names.get(target, NAMES[target])
    else:
        form, language = forms["en"], NAMES[target]
    parts = [form["context"].format(context=request.context.strip())] if request.context else []
    if request.terms:
        lines = "".join(form["term"].format(source=source, target=target) for source, target in request.terms)
        parts.append(form["terms"].format(terms=lines))
    asking = form["ask_in_context" if request.context else "ask"]
    return "".join([*parts, asking.format(language=language), request.text])
