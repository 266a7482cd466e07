"""Code that takes the place of the names of ours which a tool's own code may use."""

STAND_INS = {
    "ToolError": "class ToolError(Exception):\n    pass",
    "File": "from pathlib import Path as File",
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
