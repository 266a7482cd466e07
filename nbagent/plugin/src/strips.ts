/** Strips between a cell's editor and its outputs. They are part of the view, and are never saved. */

import type { Cell } from "@jupyterlab/cells";
import type { NotebookPanel } from "@jupyterlab/notebook";
import type { ISignal } from "@lumino/signaling";
import { type PanelLayout, Widget } from "@lumino/widgets";

const REDRAW_MS = 200;

export interface Strip {
  cell: string;
  /** Equal for as long as the strip looks the same. */
  identity: string;
  draw(): HTMLElement;
}

/** Keep the view's strips as `wanted` gives them, after each change of the notebook and each signal. */
export function showStrips(
  panel: NotebookPanel,
  signals: ISignal<unknown, void>[],
  wanted: () => Strip[],
): void {
  // Moving a cell makes a new widget for it, so strips are kept by widget.
  const shown = new WeakMap<Cell, Map<string, Widget>>();
  let timer = 0;

  const redraw = () => {
    timer = 0;
    if (panel.isDisposed) return;
    const byCell = new Map<string, Strip[]>();
    for (const strip of wanted()) byCell.set(strip.cell, [...(byCell.get(strip.cell) ?? []), strip]);
    for (const cell of panel.content.widgets) {
      const strips = byCell.get(cell.model.id) ?? [];
      if (strips.length && !shown.has(cell)) shown.set(cell, new Map());
      const widgets = shown.get(cell);
      if (widgets) update(cell, widgets, strips);
    }
  };
  const redrawSoon = () => {
    if (!timer) timer = window.setTimeout(redraw, REDRAW_MS);
  };
  for (const signal of signals) signal.connect(redraw, panel);
  panel.context.model.contentChanged.connect(redrawSoon, panel);
  void panel.context.ready.then(redrawSoon);
}

function update(cell: Cell, widgets: Map<string, Widget>, strips: Strip[]): void {
  for (const [identity, widget] of widgets) {
    if (!strips.some((strip) => strip.identity === identity)) {
      widget.dispose();
      widgets.delete(identity);
    }
  }
  for (const strip of strips.filter((each) => !widgets.has(each.identity))) {
    const widget = new Widget({ node: strip.draw() });
    widget.addClass("nbagent-strip");
    widgets.set(strip.identity, widget);
    // A cell that has not been scrolled into view has no layout yet.
    void cell.ready.then(() => {
      if (cell.isDisposed || widget.isDisposed) return;
      const layout = cell.layout as PanelLayout;
      layout.insertWidget(
        layout.widgets.findIndex((each) => each.hasClass("jp-Cell-inputWrapper")) + 1,
        widget,
      );
    });
  }
}

export function button(label: string, className: string, act: () => void): HTMLButtonElement {
  const node = document.createElement("button");
  node.textContent = label;
  node.className = className;
  node.addEventListener("click", (event) => {
    // The second click of a double click may land on the next strip, which has moved up.
    if (event.detail <= 1) act();
  });
  return node;
}
