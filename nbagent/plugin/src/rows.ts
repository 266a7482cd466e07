/** Keeps a trace's rows open or shut as the reader left them, since each redraw replaces their elements. */

import type { Cell } from "@jupyterlab/cells";
import { type Notebook, NotebookActions } from "@jupyterlab/notebook";

const ROWS = ".nbagent details";

interface Choices {
  open: Map<string, boolean>;
  observer: MutationObserver;
}

const byCell = new WeakMap<Cell, Choices>();

NotebookActions.executionScheduled.connect((_, { cell }) => {
  byCell.get(cell)?.observer.disconnect();
  byCell.delete(cell);
});

export function keepRowsAsLeft(notebook: Notebook): void {
  // A redraw between the press and the release of a button would swallow the click.
  let pressed: { cell: Cell; name: string; summary: Element; open: boolean } | null = null;

  const rowAt = (event: Event) => {
    const summary = (event.target as Element).closest(`${ROWS} > summary`);
    const cell = summary && notebook.widgets.find((each) => each.node.contains(summary));
    if (!summary || !cell) return null;
    const row = summary.parentElement as HTMLDetailsElement;
    return { cell, summary, name: named(cell).get(row) ?? "", open: row.open };
  };
  notebook.node.addEventListener("pointerdown", (event) => {
    pressed = event.button === 0 ? rowAt(event) : null;
  });
  notebook.node.addEventListener("pointerup", (event) => {
    if (pressed && !pressed.summary.isConnected && rowAt(event)?.name === pressed.name) {
      choose(pressed.cell, pressed.name, !pressed.open);
      apply(pressed.cell);
    }
    pressed = null;
  });
  notebook.node.addEventListener("click", (event) => {
    const row = rowAt(event);
    if (row) choose(row.cell, row.name, !row.open);
  });
}

function choose(cell: Cell, name: string, open: boolean): void {
  let choices = byCell.get(cell);
  if (!choices) {
    choices = { open: new Map(), observer: new MutationObserver(() => apply(cell)) };
    choices.observer.observe(cell.node, { childList: true, subtree: true });
    byCell.set(cell, choices);
  }
  choices.open.set(name, open);
}

function apply(cell: Cell): void {
  for (const [row, name] of named(cell)) {
    const open = byCell.get(cell)?.open.get(name);
    if (open !== undefined) row.open = open;
  }
}

/** A name for each row that is the same in the live view and the final one: its tool, and which call of it. */
function named(cell: Cell): Map<HTMLDetailsElement, string> {
  const names = new Map<HTMLDetailsElement, string>();
  const counts = new Map<string, number>();
  for (const row of cell.node.querySelectorAll<HTMLDetailsElement>(ROWS)) {
    const summary = row.firstElementChild;
    const outer = row.parentElement?.closest("details");
    const kind = `${(outer && names.get(outer)) ?? ""}/${(summary?.querySelector("b") ?? summary)?.textContent}`;
    const count = (counts.get(kind) ?? 0) + 1;
    counts.set(kind, count);
    names.set(row, `${kind} ${count}`);
  }
  return names;
}
