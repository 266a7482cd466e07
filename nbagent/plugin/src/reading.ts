/** What the kernel may ask about the notebook. Outputs can be huge, so they go only on demand, and cut. */

import type { ICellModel, ICodeCellModel } from "@jupyterlab/cells";
import type { INotebookModel } from "@jupyterlab/notebook";

import { findCell, type History, hasTag, historiesOf, isOurs, outputsOf } from "./cells";

const HIDDEN_TAG = "nbagent-hide";
const TEXT_TYPES = ["text/plain", "text/markdown"];
const FIGURE_TYPES = ["image/png", "image/jpeg"];
const OUTPUTS_AT_EACH_END = 10;
const MOST_SOURCE_CHARS = 200_000;
const MOST_FIGURE_CHARS = 1_500_000;
const MOST_WHOLE_BYTES = 7_000_000;

// The ids of the cells that have nothing to do with nbagent. They are most of a notebook, and seldom change.
const plainIds = new WeakMap<ICellModel, string | null>();

/** Every cell in order. One that bears neither on a conversation nor on what is hidden is only its id. */
export function outline(model: INotebookModel, path: string): object {
  return { path, cells: Array.from(model.cells, (cell) => plainIds.get(cell) ?? slotOf(cell)) };
}

function slotOf(cell: ICellModel): object | string {
  const source = cell.sharedModel.getSource();
  const histories = historiesOf(cell).map(withoutSteps);
  const tagged = hasTag(cell, HIDDEN_TAG);
  if (tagged || histories.length || source.includes("agent")) {
    const queued = (cell as ICodeCellModel).executionState === "running";
    return { id: cell.id, kind: cell.type, source, tagged, histories, queued, trusted: cell.trusted };
  }
  if (!plainIds.has(cell)) cell.sharedModel.changed.connect(() => plainIds.set(cell, null));
  plainIds.set(cell, cell.id);
  return cell.id;
}

function withoutSteps(history: History): History {
  if (!Array.isArray(history?.entries)) return history;
  return { ...history, entries: history.entries.map((entry) => ({ ...entry, steps: undefined })) };
}

export function stored(model: INotebookModel, request: { ids: string[] }): History[][] {
  return request.ids.map((id) => {
    const cell = findCell(model, id);
    return cell ? historiesOf(cell) : [];
  });
}

/** These cells as a notebook file has them, until they amount to `total` characters. */
export function read(
  model: INotebookModel,
  request: { ids: string[]; each: number; total: number },
): object[] {
  const cells = new Map([...model.cells].map((cell) => [cell.id, cell]));
  const found = [];
  let size = 0;
  for (const id of request.ids) {
    const cell = cells.get(id);
    if (!cell) continue;
    const data = {
      id,
      cell_type: cell.type,
      source: ends(cell.sharedModel.getSource(), MOST_SOURCE_CHARS),
      metadata: { tags: hasTag(cell, HIDDEN_TAG) ? [HIDDEN_TAG] : [] },
      outputs: request.each ? cutOutputs(cell, request.each) : [],
    };
    found.push(data);
    size += JSON.stringify(data).length;
    if (size > request.total) break;
  }
  return found;
}

/** As many of these cells as one message holds, uncut but for our own outputs and any that are too large. */
export function whole(model: INotebookModel, request: { ids: string[] }): (object | null)[] {
  const cells = new Map([...model.cells].map((cell) => [cell.id, cell]));
  const found = [];
  let room = MOST_WHOLE_BYTES;
  for (const id of request.ids) {
    const cell = cells.get(id);
    const data = cell ? { ...cell.toJSON(), id } : null;
    if (cell && data && "outputs" in data) {
      const outputs = outputsOf(cell).flatMap((output) => (isOurs(output) ? [] : [output.toJSON()]));
      data.outputs = bytesOf(outputs) > MOST_WHOLE_BYTES ? [] : outputs;
    }
    room -= bytesOf(data);
    if (room < 0 && found.length) break;
    found.push(data);
  }
  return found;
}

function bytesOf(data: unknown): number {
  return new Blob([JSON.stringify(data)]).size;
}

function cutOutputs(cell: ICellModel, limit: number): object[] {
  const outputs = outputsOf(cell);
  return outputs.flatMap((output, place): object[] => {
    if (place >= OUTPUTS_AT_EACH_END && place < outputs.length - OUTPUTS_AT_EACH_END) {
      const text = `… ${outputs.length - 2 * OUTPUTS_AT_EACH_END} outputs cut …`;
      return place === OUTPUTS_AT_EACH_END ? [{ output_type: "stream", text }] : [];
    }
    if (isOurs(output)) return [];
    if (output.type === "stream") {
      return [{ output_type: "stream", text: ends(joined(output.toJSON().text), limit) }];
    }
    if (output.type === "error") {
      const { ename, evalue, traceback } = output.toJSON();
      const frames = (traceback as string[]).slice(0, 4).map((frame) => ends(frame, limit));
      return [{ output_type: "error", ename, evalue: ends(joined(evalue), limit), traceback: frames }];
    }
    const forms = Object.entries(output.data).map(([type, form]) => [
      type,
      TEXT_TYPES.includes(type) ? ends(joined(form), limit) : "",
    ]);
    return [{ output_type: output.type, data: Object.fromEntries(forms), place }];
  });
}

/** The pictures at these places, each a cell's id and an output's index. `null` if one is gone or too large. */
export function figures(model: INotebookModel, request: { places: [string, number][] }): (object | null)[] {
  return request.places.map(([id, place]) => {
    const cell = findCell(model, id);
    const data = (cell && outputsOf(cell)[place]?.data) || {};
    const type = FIGURE_TYPES.find((each) => each in data);
    const form = type ? joined(data[type]) : "";
    return type && form.length <= MOST_FIGURE_CHARS ? { [type]: form } : null;
  });
}

function joined(text: unknown): string {
  return Array.isArray(text) ? text.join("") : String(text ?? "");
}

function ends(text: string, limit: number): string {
  if (text.length <= limit) return text;
  const half = Math.floor(limit / 2);
  return `${text.slice(0, half)}\n… cut …\n${text.slice(-half)}`;
}
