"""PDFs, notebooks and text, as attachments. Each raises `ValueError` with the cause and the way out."""

from __future__ import annotations

import base64
import hashlib
import io
import json
import logging
from typing import Any

from nbagent.limits import MAX_FILE_CHARS, MAX_PDF_BYTES, MAX_PDF_PAGES
from nbagent.messages import Attachment, Json
from nbagent.optional import require
from nbagent.tools.previews.kinds import cap
from nbagent.tools.saved_cells import has_hiding_comment, is_tagged, joined
from nbagent.wording import fenced, plural

_OUTPUT_CHARS = 2000
# pypdf logs each flaw that it gets past. Without a handler, Python would print those in the cell.
logging.getLogger("pypdf").addHandler(logging.NullHandler())


def digest(content: str | bytes) -> str:
    return hashlib.sha256(
        content.encode(errors="replace") if isinstance(content, str) else content
    ).hexdigest()


def text(content: str, name: str) -> Attachment:
    content = content.rstrip("\n\x1a")
    return Attachment(name, f"text, {plural(content.count(chr(10)) + 1, 'line')}", digest(content), content)


def pdf(data: bytes, name: str) -> Attachment:
    pypdf = require("pypdf", "it is a PDF, which", "files")
    try:
        reader = pypdf.PdfReader(io.BytesIO(data))
        count, pages = len(reader.pages), _texts(reader)
    except pypdf.errors.FileNotDecryptedError:
        raise ValueError("it is encrypted. Save a copy without the password, and attach that") from None
    except Exception as error:  # A damaged file fails in many ways.
        raise ValueError(f"it is damaged, or no PDF ({error!s:.100}). Export it again") from None
    if not count:
        raise ValueError("it has no pages")
    numbered = (f"[Page {number}]\n{page or '(no text)'}" for number, page in enumerate(pages, 1))
    # Providers refuse an encrypted PDF, even one that opens without a password.
    goes_whole = len(data) <= MAX_PDF_BYTES and count <= MAX_PDF_PAGES and not reader.is_encrypted
    return Attachment(
        name,
        f"PDF, {plural(count, 'page')}",
        digest(data),
        "\n\n".join(numbered).encode(errors="replace").decode() if any(pages) else "",
        base64.b64encode(data).decode("ascii") if goes_whole else "",
        count,
    )


def _texts(reader: Any) -> list[str]:
    pages, size = [], 0
    for page in reader.pages:
        pages.append(page.extract_text().strip())
        size += len(pages[-1])
        if size > MAX_FILE_CHARS:
            break
    return pages


def notebook(content: str, name: str) -> Attachment:
    """The cells with the text of their outputs. Hidden cells are left out, as in the running notebook."""
    try:
        cells = json.loads(content)["cells"]
        shown = [
            each for each in cells if not (is_tagged(each) or has_hiding_comment(joined(each["source"])))
        ]
        whole = "\n\n".join(_cell(each) + _outputs(each) for each in shown)
        bare = "\n\n".join([*map(_cell, shown), "[Outputs are withheld, because only schemas may be sent.]"])
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ValueError("it is not a notebook of version 4. Open it in Jupyter and save it again") from None
    summary = f"notebook, {plural(len(shown), 'cell')}"
    return Attachment(name, summary, digest(json.dumps(shown, sort_keys=True)), whole, schema=bare)


def _cell(cell: Json) -> str:
    source = joined(cell["source"]).strip("\n")
    return fenced(source, "python") if cell["cell_type"] == "code" else source


def _outputs(cell: Json) -> str:
    texts = (
        f"{each['ename']}: {each['evalue']}"
        if each["output_type"] == "error"
        else joined(each.get("text") or each.get("data", {}).get("text/plain")).rstrip()
        for each in cell.get("outputs", ())
    )
    said = "\n".join(filter(None, texts))
    return f"\nOutput:\n{fenced(cap(said, _OUTPUT_CHARS))}" if said else ""
