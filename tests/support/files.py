"""Small files of each kind that can be attached."""

import io

import nbformat
import openpyxl
import PIL.Image
import pypdf
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from nbagent.results import Note

ORDERS = "id,city,amount\n1,Oslo,20.5\n2,Lima,4.25\n"


def pdf(*pages, password=None):
    """A page for each text. An empty text gives a page with nothing to extract, as a scan has."""
    writer = pypdf.PdfWriter()
    font = _named(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in pages:
        page = writer.add_blank_page(600, 800)
        page[NameObject("/Resources")] = _named(Font=_named(F=font))
        content = DecodedStreamObject()
        lines = " ".join(f"({line}) Tj T*" for line in text.splitlines())
        content.set_data(f"BT /F 9 Tf 12 TL 20 780 Td {lines} ET".encode())
        page.replace_contents(content)
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-128")
    return _saved(writer.write)


def workbook(hidden=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    return _saved(book.save)


def picture(colour="red"):
    return _saved(lambda file: PIL.Image.new("RGB", (4, 4), colour).save(file, "PNG"))


def notebook():
    """Three cells: a heading, code with an output, and a hidden one."""
    make = nbformat.v4
    output = make.new_output("stream", name="stdout", text="mean is 12.375\n")
    cells = [
        make.new_markdown_cell("# Study"),
        make.new_code_cell("report(orders)", outputs=[output]),
        make.new_code_cell("salary = 1", metadata={"tags": ["nbagent-hide"]}),
    ]
    return nbformat.writes(make.new_notebook(cells=cells)).encode()


def write_all(folder):
    contents = {
        "report.pdf": pdf("Revenue rose.", "Costs fell."),
        "scan.pdf": pdf(""),
        "locked.pdf": pdf("Secret", password="open"),
        "dot.png": picture(),
        "my notes.txt": "Café opens at nine.\n".encode(),
        "orders.csv": ORDERS.encode(),
        "book.xlsx": workbook(
            Sales=[["city", "amount"], ["Oslo", 7]], Costs=[["item", "amount"], ["Rent", 3]]
        ),
        "study.ipynb": notebook(),
    }
    for name, data in contents.items():
        (folder / name).write_bytes(data)
    return folder


def notes(result):
    return [step for step in result.steps if isinstance(step, Note)]


def _named(**entries):
    return DictionaryObject({NameObject(f"/{name}"): value for name, value in entries.items()})


def _saved(save):
    file = io.BytesIO()
    save(file)
    return file.getvalue()
