/** A reloaded page has forgotten which cell each display and each running request belongs to. */

import type { ISessionContext } from "@jupyterlab/apputils";
import type { ICodeCellModel } from "@jupyterlab/cells";
import type { INotebookModel } from "@jupyterlab/notebook";
import type { KernelMessage } from "@jupyterlab/services";
import { Signal } from "@lumino/signaling";

import { findCell, isOurs, outputsOf } from "./cells";
import { isFromHere } from "./connection";
import { button, type Strip } from "./strips";

type Message = KernelMessage.IMessage;
type Outputs = ICodeCellModel["outputs"];
type Display = Partial<KernelMessage.IUpdateDisplayDataMsg["content"]>;

// After so long without a word from the kernel, the question has been answered.
const SILENCE_MS = 3000;
const OUTPUTS = ["stream", "display_data", "execute_result", "error"];
const LOST =
  "This cell waits for an answer, but its question was asked before a reload or in another window.";

/** Apply the updates of a pending run's outputs, which `notebook/widgets/pending_output.py` names. */
export function followNamedDisplays(session: ISessionContext, model: INotebookModel): void {
  session.iopubMessage.connect((_, message) => {
    if (message.header.msg_type !== "update_display_data") return;
    const { data, metadata } = message.content as Display;
    const name = nameIn(metadata);
    // Windows that share a document would each put in a copy.
    if (!name || (model.collaborative && !isFromHere(session, message))) return;
    for (const cell of model.cells) {
      outputsOf(cell).forEach((output, index) => {
        if (nameIn(output.metadata) !== name || JSON.stringify(output.data) === JSON.stringify(data)) return;
        (cell as ICodeCellModel).outputs.set(index, { output_type: "display_data", data, metadata });
      });
    }
  });
}

/** A typed question whose box is not on this page. The kernel says every second that it is still open. */
export class LostQuestion {
  readonly changed = new Signal<LostQuestion, void>(this);
  private open: { cell: string; request: KernelMessage.IHeader } | null = null;
  private expiry = 0;
  private adopted: { request: string; take: (message: Message) => void } | null = null;

  constructor(
    private readonly session: ISessionContext,
    private readonly model: INotebookModel,
  ) {
    session.iopubMessage.connect((_, message) => this.hear(message));
    session.kernelChanged.connect(() => this.set(null));
    session.statusChanged.connect((_, status) => {
      if (status !== "busy" && status !== "idle") this.set(null);
    });
  }

  strips(): Strip[] {
    return this.open ? [{ cell: this.open.cell, identity: LOST, draw: () => this.draw() }] : [];
  }

  private hear(message: Message): void {
    const request = message.parent_header as KernelMessage.IHeader;
    const { operation, cell } = message.content as { operation?: string; cell?: string };
    if (operation === "asking" && cell && !isFromHere(this.session, message)) {
      this.set({ cell, request });
    } else if (request.msg_id === this.open?.request.msg_id && !isDisplayUpdate(message)) {
      this.set(null);
    }
    if (request.msg_id === this.adopted?.request) this.adopted?.take(message);
  }

  private set(open: LostQuestion["open"]): void {
    this.open = open;
    window.clearTimeout(this.expiry);
    if (open) this.expiry = window.setTimeout(() => this.set(null), SILENCE_MS);
    this.changed.emit();
  }

  private draw(): HTMLElement {
    const node = document.createElement("div");
    node.className = "nbagent-stale nbagent-lost";
    node.append(
      LOST,
      button("Answer here", "nbagent-accept", () => this.leavePending()),
    );
    return node;
  }

  /** As Enter would. An empty reply approves nothing, even if it comes late and meets another question. */
  private leavePending(): void {
    const cell = findCell(this.model, this.open?.cell);
    if (!this.open || cell?.type !== "code") return;
    const { request } = this.open;
    if (this.adopted?.request !== request.msg_id) {
      this.adopted = { request: request.msg_id, take: outputTaker((cell as ICodeCellModel).outputs) };
    }
    this.session.session?.kernel?.sendInputReply({ status: "ok", value: "" }, request as never);
    this.set(null);
  }
}

/** Do for these outputs what JupyterLab does for those of a cell that it ran itself. */
function outputTaker(outputs: Outputs): (message: Message) => void {
  for (let index = outputs.length - 1; index >= 0; index--) {
    const output = outputs.get(index);
    const isLiveView = isOurs(output) && !output.data["text/plain"];
    if (isLiveView) outputs.remove(index);
  }
  const places = new Map<string | undefined, number>();
  return (message) => {
    const kind = message.header.msg_type;
    const { transient, ...fields } = message.content as Display;
    const place = places.get(transient?.display_id);
    if (OUTPUTS.includes(kind)) {
      outputs.add({ ...fields, output_type: kind });
      if (transient?.display_id) places.set(transient.display_id, outputs.length - 1);
    } else if (kind === "clear_output") {
      outputs.clear();
      places.clear();
    } else if (isDisplayUpdate(message) && place !== undefined && place < outputs.length) {
      outputs.set(place, { ...fields, output_type: "display_data" });
    }
  };
}

function isDisplayUpdate(message: Message): boolean {
  return message.header.msg_type === "update_display_data";
}

function nameIn(metadata: { nbagent?: unknown } | undefined): unknown {
  return (metadata?.nbagent as { display?: unknown } | null | undefined)?.display;
}
