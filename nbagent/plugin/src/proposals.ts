/** Edits that a model proposes. Nothing changes until the user accepts one, and no cell waits for that. */

import type { INotebookModel } from "@jupyterlab/notebook";
import { Signal } from "@lumino/signaling";

import { findCell } from "./cells";
import { button, type Strip } from "./strips";

interface Proposal {
  token: string;
  id: string;
  old: string;
  new: string;
  /** Lines that start with "+", "-" or a space. */
  diff: string[];
}

const LINE_CLASSES: Record<string, string> = { "+": "nbagent-added", "-": "nbagent-removed" };

export class Proposals {
  readonly changed = new Signal<Proposals, void>(this);
  private readonly open = new Map<string, Proposal>();

  constructor(private readonly model: INotebookModel) {}

  /** A later proposal for a cell takes the place of an earlier one. */
  add(proposal: Proposal): null {
    const refusal = this.refusal(proposal);
    if (refusal) throw new Error(refusal);
    this.open.set(proposal.id, proposal);
    this.changed.emit();
    return null;
  }

  strips(): Strip[] {
    return [...this.open.values()].map((proposal) => {
      const refusal = this.refusal(proposal);
      return {
        cell: proposal.id,
        identity: `${proposal.token} ${refusal}`,
        draw: () => this.draw(proposal, refusal),
      };
    });
  }

  private refusal(proposal: Proposal): string {
    const cell = findCell(this.model, proposal.id);
    if (!cell) return "the cell is gone";
    if (cell.getMetadata("editable") === false) return "the cell is read-only";
    return cell.sharedModel.getSource() === proposal.old ? "" : "the cell has changed since it was read";
  }

  private draw(proposal: Proposal, refusal: string): HTMLElement {
    const header = document.createElement("header");
    const title = document.createElement("span");
    title.className = "nbagent-proposal-title";
    title.textContent = refusal
      ? `This edit cannot be applied, as ${refusal}. Run the prompt again.`
      : "The model proposes this edit.";
    header.append(title);
    if (!refusal) header.append(button("Accept", "nbagent-accept", () => this.accept(proposal)));
    header.append(button(refusal ? "Dismiss" : "Reject", "nbagent-reject", () => this.close(proposal)));
    const node = document.createElement("div");
    node.className = "nbagent-proposal";
    node.append(header);
    for (const text of proposal.diff) {
      const line = document.createElement("pre");
      line.className = LINE_CLASSES[text[0]] ?? "";
      line.textContent = text;
      node.append(line);
    }
    return node;
  }

  private accept(proposal: Proposal): void {
    if (this.open.get(proposal.id) !== proposal || this.refusal(proposal)) {
      this.changed.emit();
      return;
    }
    const shared = findCell(this.model, proposal.id)?.sharedModel;
    // Typing that comes within half a second would otherwise be undone together with the edit.
    const history = (shared as unknown as { undoManager?: { stopCapturing(): void } }).undoManager;
    history?.stopCapturing();
    shared?.updateSource(0, proposal.old.length, proposal.new);
    history?.stopCapturing();
    this.close(proposal);
  }

  private close(proposal: Proposal): void {
    if (this.open.get(proposal.id) === proposal) this.open.delete(proposal.id);
    this.changed.emit();
  }
}
