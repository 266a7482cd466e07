"""Code that takes the place of the names of ours which a tool's own code may use."""

STAND_INS = {
    "ToolError": "class ToolError(Exception):\n    pass",
    "File": (
        "class File:\n"
        "    def __init__(self, source, name=None, **options):\n"
        "        self.source, self.name = source, name"
    ),
    "ToolContext": (
        "class ToolContext:\n"
        "    data, metadata, namespace = None, {}, globals()\n"
        '    call_id, schemas_only = "", False\n'
        "    progress = staticmethod(print)\n"
        "\n"
        "    def add_for_model(self, text):\n"
        "        pass\n"
        "\n"
        "    def ask(self, question):\n"
        "        return input(question)"
    ),
}
