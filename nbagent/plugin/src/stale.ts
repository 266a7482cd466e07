/** Marks the answers whose history has changed. `notebook/history/entries.py` describes the fields. */

import type { ICellModel } from "@jupyterlab/cells";
import type { INotebookModel } from "@jupyterlab/notebook";

import { historiesOf } from "./cells";
import type { Strip } from "./strips";

const VERSION = 1;
const STALE = "Stale: the conversation above has changed since this answer. Run the cell again to update it.";
const TAKEN_BACK = "Taken back by an undo, a reset or a load above, so later prompts leave it out.";

interface Entry {
  conversation: string;
  key?: string;
  mark?: number;
  follows?: number;
  clears?: boolean;
  typed?: boolean;
  removes?: string[];
}

export function staleStrips(model: INotebookModel): Strip[] {
  const chains = new Map<string, number>();
  const removed = new Set<string>();
  const strips: Strip[] = [];
  for (const cell of model.cells) {
    let text = "";
    for (const entry of entriesOf(cell)) {
      const chain = chains.get(entry.conversation) ?? 0;
      if (entry.key && removed.has(entry.key)) text = TAKEN_BACK;
      else if (entry.follows !== undefined && entry.follows !== chain) text ||= STALE;
      chains.set(entry.conversation, ((entry.clears ? 0 : chain) * 31 + (entry.mark ?? 0)) % 2 ** 32);
      for (const key of Array.isArray(entry.removes) ? entry.removes : []) removed.add(key);
    }
    if (text) strips.push({ cell: cell.id, identity: text, draw: () => draw(text) });
  }
  return strips;
}

function entriesOf(cell: ICellModel): Entry[] {
  const entries = historiesOf(cell).flatMap((history) =>
    history?.version === VERSION && Array.isArray(history.entries) ? (history.entries as Entry[]) : [],
  );
  // A cell that was overwritten with other code still shows its old answer, which no longer counts.
  return entries.filter(
    (entry) => entry && (!entry.typed || cell.sharedModel.getSource().includes("%agent")),
  );
}

function draw(text: string): HTMLElement {
  const node = document.createElement("div");
  node.className = "nbagent-stale";
  node.textContent = text;
  return node;
}
