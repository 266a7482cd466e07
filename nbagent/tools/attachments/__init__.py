"""Files that go to a model: PDFs, pictures, text, tables and notebooks."""
