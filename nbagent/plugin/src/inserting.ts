/** Cells that a prompt adds. Each remembers its prompt, so that the next run can take its place. */

import type { ICellModel, ICodeCellModel } from "@jupyterlab/cells";
import type { INotebookModel } from "@jupyterlab/notebook";

import { findCell, indexOfCell } from "./cells";

interface Origin {
  /** The id of the prompt's cell. The panel has none. */
  prompt: string | null;
  run: string;
}

interface Insertion extends Origin {
  kind: "code" | "markdown";
  source: string;
  /** The id of the cell to go below, if that is not the prompt. */
  after: string | null;
  outputs: never[];
  count: number | null;
}

type Stamp = Origin & { checksum: number };

export function insert(model: INotebookModel, request: Insertion): null {
  const { prompt, run, kind, source, outputs, count } = request;
  const cells = [...model.cells];
  const stamp = { prompt, run, checksum: checksum(kind + source) };
  // A cell that would come out the same stays, with its outputs and its place in a Run All.
  const twin = cells.find((cell) => isLeftOver(cell, request) && stampOf(cell)?.checksum === stamp.checksum);
  if (twin && !outputs.length) {
    twin.setMetadata("nbagent", stamp);
    return null;
  }
  const anchor = request.after ?? prompt;
  let index = anchor === null ? cells.length : indexOfCell(model, anchor) + 1;
  if (anchor !== null && index === 0) throw new Error("the cell that it was to follow is gone");
  for (let next = index; next < cells.length && stampOf(cells[next])?.prompt === prompt; next++) {
    if (stampOf(cells[next])?.run === run) index = next + 1;
  }
  if (kind === "code") {
    // Outputs come only from code that the user approved, so they are as trusted as any that they ran.
    const metadata = { nbagent: stamp, trusted: true };
    model.sharedModel.insertCell(index, {
      cell_type: kind,
      source,
      metadata,
      outputs,
      execution_count: count,
    });
  } else {
    model.sharedModel.insertCell(index, { cell_type: kind, source, metadata: { nbagent: stamp } });
  }
  return null;
}

/** Add outputs to a cell that has ended, as a run that went on from its buttons made them. */
export function append(model: INotebookModel, request: { id: string; outputs: never[] }): void {
  const cell = findCell(model, request.id);
  if (cell?.type !== "code") return;
  for (const output of request.outputs) (cell as ICodeCellModel).outputs.add(output);
}

/** Remove the cells that earlier runs of this prompt inserted, unless they were edited since. */
export function tidy(model: INotebookModel, request: Origin): void {
  model.sharedModel.transact(() => {
    const leftOver = [...model.cells].flatMap((cell, index) => (isLeftOver(cell, request) ? [index] : []));
    for (const index of leftOver.reverse()) model.sharedModel.deleteCell(index);
  });
}

function isLeftOver(cell: ICellModel, origin: Origin): boolean {
  const stamp = stampOf(cell);
  if (!stamp || origin.prompt === null || stamp.prompt !== origin.prompt || stamp.run === origin.run) {
    return false;
  }
  const untouched = stamp.checksum === checksum(cell.type + cell.sharedModel.getSource());
  return untouched && cell.getMetadata("deletable") !== false && !cell.getMetadata("tags")?.length;
}

function stampOf(cell: ICellModel): Stamp | undefined {
  return cell.getMetadata("nbagent") ?? undefined;
}

function checksum(text: string): number {
  let sum = 0;
  for (let index = 0; index < text.length; index++)
    sum = (Math.imul(sum, 65599) + text.charCodeAt(index)) >>> 0;
  return sum;
}
