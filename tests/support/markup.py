"""Hostile text, and a reader that says whether some HTML could run or fetch anything."""

from html.parser import HTMLParser

INERT_TAGS = """
    a b blockquote br caption code dd del details div dl dt em h1 h2 h3 h4 h5 h6 hr i img ins kbd li mark ol p
    pre s small span strong sub summary sup table tbody td tfoot th thead tr u ul
"""
INERT_ATTRIBUTES = "alt class colspan href open rel rowspan src start style target title"


def hostile(url="http://127.0.0.1:9"):
    """Markup that would set `window.hacked`, fetch from `url` or restyle a terminal, if it were live."""
    return "\n\n".join(
        [
            "\"'></pre></code></summary></details></div><script>window.hacked=1</script>",
            f'<img src="{url}/img" onerror="window.hacked=1"><iframe src="{url}/frame"></iframe>',
            f'<link rel="stylesheet" href="{url}/link"><style>@import "{url}/import";</style>',
            f'<p style="background:url({url}/css);color:\\75rl({url}/escaped)">styled</p>',
            f'<svg onload="window.hacked=1"><image href="{url}/svg"/></svg><video poster="{url}/video">',
            f'<table background="{url}/table"><tr><td><img srcset="{url}/srcset"><img src="/x"></table>',
            f"![alt]({url}/markdown) ![ref][r] [click](javascript:window.hacked=1)",
            f"[r]: {url}/reference",
            '<a href="javascript:window.hacked=1">link</a><a href="data:text/html,x">data</a>',
            f"$\\style{{background:url({url}/style)}}{{x}}$ and $\\href{{javascript:window.hacked=1}}{{y}}$",
            f"$$\\bbox[background:url({url}/bbox)]{{x}}$$",
            f'\\(\\mmlToken{{mi}}[style="background:url({url}/token)"]{{x}}\\)',
            f"\\begin{{matrix}}\\style{{background:url({url}/environment)}}{{x}}\\end{{matrix}}",
            "\x1b[2J\x1b]0;title\x07 \x9b31m &#27;[0m \u202egnp.exe",
        ]
    )


class Page(HTMLParser):
    """Parsed HTML: its `text`, and its `elements` as pairs of a tag and its attributes."""

    def __init__(self, html):
        super().__init__()
        self.text = ""
        self.elements = []
        self.feed(html)
        self.close()

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def all(self, tag):
        return [attributes for name, attributes in self.elements if name == tag]


def assert_inert(html):
    page = Page(html)
    for tag, attributes in page.elements:
        assert tag in INERT_TAGS.split(), tag
        assert set(attributes) <= set(INERT_ATTRIBUTES.split()), attributes
        assert attributes.get("src", "data:image/").startswith("data:image/")
        assert attributes.get("href", "http://").lower().startswith(("http://", "https://", "mailto:"))
        assert "url" not in attributes.get("style", "").lower()
        assert "\\" not in attributes.get("style", "")
    assert_no_control_codes(html)


def assert_no_control_codes(text):
    assert not set(text) & set("\x00\x07\x08\r\x1b\x9b\u202e")
    text.encode()
