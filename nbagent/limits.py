"""Size limits, all well above real use. Past one, the refusal is quick and names the limit."""

# One line or event of a stream, or a reply that comes as a single JSON document.
MAX_LINE_BYTES = 16 * 2**20
# A whole reply as it comes over the wire. 128,000 tokens, streamed one a chunk, take about 40 MB.
MAX_REPLY_BYTES = 128 * 2**20
# Fixed by the parser, pydantic-core.
MAX_JSON_DEPTH = 200
MAX_CALLS_PER_TURN = 512
MAX_IMAGE_BYTES = 20 * 2**20
MAX_FILE_BYTES = 200 * 2**20
# About 250,000 tokens.
MAX_FILE_CHARS = 1_000_000
# The strictest providers take 20 MB in a request, once in base64, and 100 pages.
MAX_PDF_BYTES = 14 * 2**20
MAX_PDF_PAGES = 100
