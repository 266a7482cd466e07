"""PDFs, notebooks and text, as attachments. Each raises `ValueError` with the cause and the way out."""

from __future__ import annotations

import base64
import hashlib
import io
import json
import logging
from dataclasses import replace
from typing import Any

from nbagent.limits import MAX_FILE_CHARS, MAX_PDF_BYTES, MAX_PDF_PAGES
from nbagent.messages import Attachment, Json
from nbagent.models.keys import masked
from nbagent.optional import require
from nbagent.tools.previews.kinds import cap
from nbagent.tools.saved_cells import has_hiding_comment, is_tagged, joined
from nbagent.wording import fenced, plural

_OUTPUT_CHARS = 2000
_NO_OUTPUTS = "[Outputs are withheld, because only schemas may be sent.]"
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
    content = "\n\n".join(numbered).encode(errors="replace").decode() if any(pages) else ""
    is_small = len(data) <= MAX_PDF_BYTES and count <= MAX_PDF_PAGES
    # Providers refuse an encrypted PDF, even one that opens without a password. A key is masked only in text.
    goes_whole = is_small and not reader.is_encrypted and masked(content) == content
    return Attachment(
        name,
        f"PDF, {plural(count, 'page')}",
        digest(data),
        content,
        base64.b64encode(data).decode("ascii") if goes_whole else "",
        count,
    )


def text_only(pdf: Attachment) -> Attachment:
    if not pdf.text:
        raise ValueError("it is scanned, with no text in it. Run it through OCR")
    return replace(pdf, digest=f"{pdf.digest} text", data="", pages=0)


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
        saved = json.loads(content)
        cells, language = saved["cells"], _language(saved)
        shown = [
            each for each in cells if not (is_tagged(each) or has_hiding_comment(joined(each["source"])))
        ]
        whole = "\n\n".join(_cell(each, language) + _outputs(each) for each in shown)
        bare = "\n\n".join([*(_cell(each, language) for each in shown), _NO_OUTPUTS])
    except json.JSONDecodeError as error:
        raise ValueError(
            f"it is damaged at line {error.lineno} ({error.msg}). Mend it, or restore a copy"
        ) from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ValueError("it is not a notebook of version 4. Open it in Jupyter and save it again") from None
    summary = f"notebook, {plural(len(shown), 'cell')}"
    return Attachment(name, summary, digest(json.dumps(shown, sort_keys=True)), whole, schema=bare)


def _language(notebook: Json) -> str:
    language = str(notebook.get("metadata", {}).get("kernelspec", {}).get("language", "python"))
    return language.lower() if language.isalnum() else ""


def _cell(cell: Json, language: str) -> str:
    source = joined(cell["source"]).strip("\n")
    return fenced(source, language) if cell["cell_type"] == "code" else source


def _outputs(cell: Json) -> str:
    texts = (
        f"{each['ename']}: {each['evalue']}"
        if each["output_type"] == "error"
        else joined(each.get("text") or each.get("data", {}).get("text/plain")).rstrip()
        for each in cell.get("outputs", ())
    )
    said = "\n".join(filter(None, texts))
    return f"\nOutput:\n{fenced(cap(said, _OUTPUT_CHARS))}" if said else ""
