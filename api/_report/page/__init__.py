"""A report as one HTML page, which needs no network and no other file."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cache
from html import escape
from pathlib import Path
from typing import Any

import jinja2

from dslc._report import wording
from dslc._report.document import document_of
from dslc._report.model import Document
from dslc._report.on_gpu import accesses_of
from dslc._report.page import listings, pictures
from dslc._report.subject import Compiled
from dslc.ir.errors import Error
from dslc.ir.hardware import Gpu, Hardware
from dslc.ir.options import PASS_NAMES

_HERE = Path(__file__).parent


def page_of(compiled: Compiled, document: Document, others: Sequence[tuple[str, Hardware]]) -> str:
    views = [_view(compiled, document)]
    for target, hardware in others:
        try:
            other = Compiled(compiled.subject, target, hardware)
            views.append(_view(other, document_of(other)))
        except Error as refusal:
            views.append({"target": target, "refusal": getattr(refusal, "cause", str(refusal))})
    script, style = ((_HERE / name).read_text(encoding="utf-8") for name in ("page.js", "page.css"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return _template().render(views=views, script=script, style=style, digest=digest, wording=wording)


def framed(page: str) -> str:
    """For a notebook, whose styles and scripts must stay apart from the page's."""
    style = "width: 100%; height: 46em; border: 0; resize: vertical"
    attributes = f'sandbox="allow-scripts" title="dslc report" style="{style}"'
    text = page.encode(errors="backslashreplace").decode()  # a file's name may not be Unicode
    return f'<iframe {attributes} srcdoc="{escape(text)}"></iframe>'


def _view(compiled: Compiled, document: Document) -> dict[str, Any]:
    report = asdict(document)
    view = {"target": compiled.target, "report": report, "panes": listings.panes_of(compiled, document)}
    if compiled.subject.has_sizes:
        view["roofline"] = pictures.roofline(report)
    if compiled.subject.has_sizes and isinstance(gpu := compiled.hardware, Gpu):
        after = [access for launch in document.launches for access in launch.accesses]
        view["warps"] = [
            ("With the passes off", _before(compiled, gpu)),
            ("As compiled", pictures.warps(after, gpu)),
        ]
    return view


def _before(compiled: Compiled, gpu: Gpu) -> list[pictures.Warp]:
    subject = compiled.subject
    try:
        plain = Compiled(
            replace(subject, options=replace(subject.options, disable=PASS_NAMES)), gpu.target, gpu
        )
    except Error:  # such as a temporary that only fusion makes fit
        return []
    return pictures.warps(accesses_of(plain, gpu), gpu)


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string((_HERE / "page.html.j2").read_text(encoding="utf-8"))
