"""The goals, and the Markdown tables that hold the figures against them.

`figures` maps a library to its medians, each named `job.measure`, such as `turns-200.cpu_ms`.
"""

# Growth counts as linear while the cost of one chunk or turn rises by no more than this.
LINEAR = 1.25
# A preview counts as flat while a thousand times the rows take no more than this.
FLAT = 2
OUTPUT_BYTES = 1_000_000

# The figure, its key, what to divide it by, its unit, the peer, and the highest ratio that meets the goal.
AGAINST_PEERS = [
    ("CPU from import to first answer", "first.cpu_ms", 1, "ms", "chatlas", 0.25),
    ("CPU of `%load_ext`, against `import chatlas`", "load.cpu_ms", 1, "ms", "chatlas", 0.25),
    ("CPU a turn, in a 200-turn loop", "turns-200.cpu_ms", 201, "ms", "floor", 1.25),
    ("CPU a streamed chunk", "chunks-20000.cpu_ms", 20, "µs", "floor", 1),
    ("Bytes to the browser, 2,000 chunks", "paced-2000.bytes", 1e3, "kB", "chatlas", 1 / 40),
    ("The same in one code block", "code-2000.bytes", 1e3, "kB", "chatlas", 1 / 40),
    ("Kernel CPU to show 2,000 chunks", "paced-2000.cpu_ms", 1, "ms", "chatlas", 0.2),
    ("The same in one code block", "code-2000.cpu_ms", 1, "ms", "chatlas", 0.2),
    ("Wall time of eight parallel 0.2 s tools", "parallel-8.wall_ms", 1, "ms", "floor", 1.1),
    ("Installed beyond ipykernel and ipywidgets", "installed.mb", 1, "MB", "chatlas", 1),
]
# The figure, its key, the sizes, and what they count.
GROWING = [
    ("Bytes to the browser, a chunk", "paced-{}.bytes", (2000, 20000), "chunks"),
    ("The same in one code block", "code-{}.bytes", (2000, 20000), "chunks"),
    ("Peak memory to run, save and load, a turn", "saved-{}.peak_bytes", (500, 2000), "turns"),
    ("File size, a turn", "saved-{}.file_bytes", (500, 2000), "turns"),
]
LIBRARIES = {
    "First answer, ms": ("first.cpu_ms", 1),
    "A turn, ms": ("turns-200.cpu_ms", 201),
    "A chunk, µs": ("chunks-20000.cpu_ms", 20),
    "8 tools, ms": ("parallel-8.wall_ms", 1),
    "8 async tools, ms": ("aparallel-8.wall_ms", 1),
    "Load, ms": ("load.cpu_ms", 1),
    "First cell, ms": ("first-cell.cpu_ms", 1),
    "Shown, kB": ("paced-2000.bytes", 1e3),
    "Shown, ms": ("paced-2000.cpu_ms", 1),
    "Installed, MB": ("installed.mb", 1),
}
LONG_RUNS = {
    "Peak memory, MB": ("saved-{}.peak_bytes", 1e6),
    "File, kB": ("saved-{}.file_bytes", 1e3),
    "Save and load, ms": ("saved-{}.wall_ms", 1),
    "The cell's output, kB": ("turns-{}.output_bytes", 1e3),
}
TURNS = (500, 1000, 2000)


def goals(figures):
    ours, rows = figures["nbagent"], []

    def add(title, own, other, unit, against, goal):
        ratio = own / other
        shown = [f"{number(own)} {unit}", f"{number(other)} {unit} ({against})", f"{ratio:.3f}"]
        rows.append([title, *shown, f"≤ {goal:g}", "met" if ratio <= goal else "**missed**"])

    for title, key, scale, unit, peer, goal in AGAINST_PEERS:
        add(title, ours[key] / scale, figures[peer][key] / scale, unit, peer, goal)
    for title, key, (few, many), noun in GROWING:
        each = [ours[key.format(size)] / size for size in (many, few)]
        add(f"{title}, at {many:,} {noun}", *each, "B", f"ours at {few:,}", LINEAR)
    output = ours["turns-2000.output_bytes"]
    add("The cell's output at 2,000 turns", output / 1e3, OUTPUT_BYTES / 1e3, "kB", "a limit", 1)
    for kind in ("pandas", "polars", "numpy"):
        large, small = ours[f"{kind}-5000000.cpu_ms"], ours[f"{kind}-5000.cpu_ms"]
        add(f"CPU of a run that previews 5 million rows, {kind}", large, small, "ms", "ours at 5,000", FLAT)
    return table(["Figure", "Ours", "Peer", "Ratio", "Goal", "Result"], rows)


def libraries(figures):
    rows = [
        [name, *(number(found[key] / scale) if key in found else "" for key, scale in LIBRARIES.values())]
        for name, found in figures.items()
    ]
    return table(["Library", *LIBRARIES], rows)


def long_runs(figures):
    ours = figures["nbagent"]
    rows = [
        [f"{turns:,}", *(number(ours[key.format(turns)] / scale) for key, scale in LONG_RUNS.values())]
        for turns in TURNS
    ]
    return table(["Turns", *LONG_RUNS], rows)


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def table(headers, rows):
    lines = [f"| {' | '.join(row)} |" for row in (headers, *rows)]
    return "\n".join([lines[0], "|---" * len(headers) + "|", *lines[1:]])
