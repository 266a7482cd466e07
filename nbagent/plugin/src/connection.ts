/** The wire to the kernel. `notebook/frontend/link.py` is its other end, and says why it is so. */

import type { ISessionContext } from "@jupyterlab/apputils";
import type { INotebookModel } from "@jupyterlab/notebook";
import { type Kernel, KernelMessage } from "@jupyterlab/services";

import { findCell } from "./cells";

const PROTOCOL = 1;
// The server drops the whole connection at a message of 10 MiB.
const MOST_BYTES = 8_000_000;

// biome-ignore lint/suspicious/noExplicitAny: Each operation declares what its own request holds.
type Operations = Record<string, (request: any) => unknown>;

interface Request {
  token?: string;
  operation: string;
}

interface Answer {
  result?: unknown;
  error?: string;
}

/** Call `prepare` once for the session's kernel connection, and once for each that it gets later. */
export function forEachKernel(
  session: ISessionContext,
  prepare: (kernel: Kernel.IKernelConnection) => void,
): void {
  const prepared = new WeakSet<Kernel.IKernelConnection>();
  const prepareOnce = () => {
    const kernel = session.session?.kernel;
    if (kernel && !prepared.has(kernel)) {
      prepared.add(kernel);
      prepare(kernel);
    }
  };
  prepareOnce();
  session.kernelChanged.connect(prepareOnce);
}

export function answerKernel(session: ISessionContext, model: INotebookModel, operations: Operations): void {
  const outline = () => carryOut({ operation: "outline" }, operations);
  forEachKernel(session, (kernel) => announce(kernel, model, outline));

  session.iopubMessage.connect((_, message) => {
    const kernel = session.session?.kernel;
    // Every window hears the request. It is for the one that ran the cell.
    if ((message.header.msg_type as string) !== "nbagent_request" || !kernel) return;
    if (!isFromHere(session, message)) return;
    const request = message.content as unknown as Request;
    const answer = carryOut(request, operations);
    if (request.token) reply(kernel, { token: request.token, ...answer });
  });
}

/** Whether the kernel sent this in answer to a message from this window, since it was last loaded. */
export function isFromHere(session: ISessionContext, message: KernelMessage.IMessage): boolean {
  return (message.parent_header as KernelMessage.IHeader).session === session.session?.kernel?.clientId;
}

/** Mark what this connection sends, so that the kernel asks only when someone is there to answer. */
function announce(kernel: Kernel.IKernelConnection, model: INotebookModel, outline: () => Answer): void {
  const send = kernel.sendShellMessage.bind(kernel);
  let unfinished = 0;
  kernel.sendShellMessage = (message, ...rest) => {
    const code = (message.content as { code?: unknown }).code;
    const isRun = message.header.msg_type === "execute_request";
    // A prompt that starts at once takes the outline along, and need not wait for a page that is redrawing.
    // With --append it must know of the cells that a Run All is about to queue.
    const startsNow = isRun && !unfinished && kernel.status === "idle";
    const isPrompt = typeof code === "string" && /^%%agent\s/.test(code) && !code.includes("--append");
    const ours = { protocol: PROTOCOL, outline: startsNow && isPrompt ? outline().result : undefined };
    message.metadata = { ...message.metadata, nbagent: ours as never };
    const deleted = message.metadata.deletedCells;
    if (Array.isArray(deleted)) {
      // JupyterLab also lists the cells that were deleted and then brought back.
      message.metadata.deletedCells = deleted.filter((id) => !findCell(model, id));
    }
    const future = send(message, ...rest);
    if (isRun) {
      unfinished++;
      const finish = () => unfinished--;
      future.done.then(finish, finish);
    }
    return future;
  };
}

function carryOut(request: Request, operations: Operations): Answer {
  try {
    const result = operations[request.operation](request) ?? null;
    const json = JSON.stringify(result);
    if (json.length * 3 > MOST_BYTES && new Blob([json]).size > MOST_BYTES) {
      return { error: "the answer is too large to send" };
    }
    return { result };
  } catch (error) {
    return { error: error instanceof Error ? error.message : String(error) };
  }
}

function reply(kernel: Kernel.IKernelConnection, content: object): void {
  const options = { msgType: "nbagent_reply", channel: "control", session: kernel.clientId, content };
  // The typings know only the message types that Jupyter itself defines.
  const message = KernelMessage.createMessage(options as never) as unknown as KernelMessage.IControlMessage;
  kernel.sendControlMessage(message);
}
