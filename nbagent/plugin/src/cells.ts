/** Cells by id, and what nbagent has left in their outputs. */

import type { ICellModel, ICodeCellModel } from "@jupyterlab/cells";
import type { INotebookModel } from "@jupyterlab/notebook";

type Output = ReturnType<ICodeCellModel["outputs"]["get"]>;

/** A stored history as the file has it, so any field may be missing or of the wrong type. */
export interface History {
  version?: unknown;
  entries?: unknown;
}

export function indexOfCell(model: INotebookModel, id: unknown): number {
  return [...model.cells].findIndex((cell) => cell.id === id);
}

export function findCell(model: INotebookModel, id: unknown): ICellModel | undefined {
  return [...model.cells].find((cell) => cell.id === id);
}

export function outputsOf(cell: ICellModel): Output[] {
  if (cell.type !== "code") return [];
  const outputs = (cell as ICodeCellModel).outputs;
  return Array.from({ length: outputs.length }, (_, index) => outputs.get(index));
}

export function isOurs(output: Output): boolean {
  return output.metadata?.nbagent !== undefined;
}

export function historiesOf(cell: ICellModel): History[] {
  return outputsOf(cell)
    .map((output) => (output.metadata?.nbagent as { history?: History } | null | undefined)?.history)
    .filter((history) => history !== undefined);
}

export function hasTag(cell: ICellModel, tag: string): boolean {
  const tags = cell.getMetadata("tags");
  return Array.isArray(tags) && tags.includes(tag);
}
