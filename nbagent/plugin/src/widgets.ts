/** What stock widgets cannot do for the panel. `notebook/panel/composer.py` does without, less well. */

import type { ISessionContext } from "@jupyterlab/apputils";
import type { NotebookPanel } from "@jupyterlab/notebook";
import type { Kernel } from "@jupyterlab/services";

import { forEachKernel } from "./connection";

type Future = Pick<Kernel.IShellFuture, "onIOPub" | "done">;

const OURS = ".nba";
const COMPOSER = ".nba .nba-composer";
const SEND = ".nba-send";

export function sendOnEnter(): void {
  window.addEventListener(
    "keydown",
    (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      if (!(event.shiftKey || event.ctrlKey || event.metaKey)) return;
      const send = targetOf(event)?.closest(COMPOSER)?.querySelector<HTMLElement>(SEND);
      if (!send) return;
      event.preventDefault();
      event.stopPropagation();
      send.click();
    },
    true,
  );
  // The box's text must set out before the click does, whether or not the box has lost the focus.
  window.addEventListener(
    "click",
    (event) => {
      const box = boxOfSend(event);
      if (box) report(box);
    },
    true,
  );
}

/** See to the messages that our widgets send, which are known by the event that is being handled. */
export function assistWidgets(session: ISessionContext): void {
  forEachKernel(session, (kernel) => {
    const send = kernel.sendShellMessage.bind(kernel);
    kernel.sendShellMessage = (message, ...rest) => {
      const event = window.event;
      if (message.header.msg_type !== "comm_msg" || !targetOf(event)?.closest(OURS)) {
        return send(message, ...rest);
      }
      const isUpdate = (message.content as { data?: { method?: string } }).data?.method === "update";
      const box = isUpdate ? null : boxOfSend(event);
      if (box) message.metadata = { ...message.metadata, nbagent_emptied: true };
      const future = send(message, ...rest);
      // The widget has yet to put its callbacks on the future.
      if (isUpdate) queueMicrotask(() => holdNothingBack(future));
      if (box) queueMicrotask(() => empty(box, future));
      return future;
    };
  });
}

/** ipywidgets marks its widgets after a restart, but not when their kernel is shut down or changed. */
export function markWidgetsOfLostKernels(panel: NotebookPanel): void {
  const mark = () => {
    for (const node of panel.node.querySelectorAll(OURS)) node.classList.add("jupyter-widgets-disconnected");
  };
  panel.sessionContext.kernelChanged.connect((_, { oldValue, newValue }) => {
    if (oldValue && oldValue.id !== newValue?.id) mark();
  }, panel);
}

/**
 * A widget keeps its next change to itself until the kernel is done with the last, so while a cell runs,
 * a click or a cell would overtake that change. This tells it at once that the kernel is done.
 */
function holdNothingBack(future: Future): void {
  const hear = future.onIOPub;
  future.onIOPub = (message) => (message.header.msg_type === "status" ? undefined : hear(message));
  void hear({ header: { msg_type: "status" }, content: { execution_state: "idle" } } as never);
}

/** Show the prompt above the box until the kernel has it, and for good if the kernel goes first. */
function empty(box: HTMLTextAreaElement, click: Future): void {
  if (box.value.trim()) {
    const bubble = document.createElement("div");
    bubble.className = "nba-prompt nba-waiting";
    bubble.textContent = box.value;
    box.closest(COMPOSER)?.before(bubble);
    click.done.then(
      () => bubble.remove(),
      () => bubble.classList.remove("nba-waiting"),
    );
    box.value = "";
    report(box);
  }
  box.focus();
}

function report(box: HTMLTextAreaElement): void {
  box.dispatchEvent(new Event("change", { bubbles: true }));
}

function boxOfSend(event: Event | undefined): HTMLTextAreaElement | null {
  return targetOf(event)?.closest(SEND)?.closest(COMPOSER)?.querySelector("textarea") ?? null;
}

function targetOf(event: Event | undefined): Element | null {
  return event?.target instanceof Element ? event.target : null;
}
