"""Tables and charts for the tests of an analysis."""

from tests.support.echo import calling

TABLES = """
import numpy as np, pandas as pd, polars as pl
ages = [None] * 1004 + [30.0] * 1996
customers = pd.DataFrame({"id": range(3000), "age": ages})
"""

CHARTS = '''
import altair as alt, pandas as pd, plotly.express as px
from IPython.display import display
sales = pd.DataFrame({"city": ["Oslo", "Lima", "Pune"], "total": [4711, 20, 35]})

def plotly_bars(title="Sales"):
    return px.bar(sales, x="city", y="total", title=title)

def altair_bars(title="Sales"):
    return alt.Chart(sales, title=title).mark_bar().encode(x="city", y="total")

@tool
def draw(library: str, title: str = "Sales"):
    """Draw the sales."""
    return globals()[f"{library}_bars"](title)
'''

WITH_PYTHON = "%agent tools add python variables\n%agent tools allow python"


def python(*codes, options=""):
    """A prompt cell that runs each piece of code in a call of its own."""
    return calling(*(("python", {"code": code}) for code in codes), options=options)


def told(kernel):
    """All the text of the last message that the model was sent."""
    return kernel.eval("model.requests[-1].messages[-1].as_sent().text")
