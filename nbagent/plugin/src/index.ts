/** The JupyterLab and Notebook plugin. Every decision about a conversation is the kernel's. */

import type { JupyterFrontEnd, JupyterFrontEndPlugin } from "@jupyterlab/application";
import { ICommandPalette } from "@jupyterlab/apputils";
import {
  EditorExtensionRegistry,
  IEditorExtensionRegistry,
  IEditorLanguageRegistry,
} from "@jupyterlab/codemirror";
import {
  type INotebookModel,
  INotebookTracker,
  NotebookActions,
  type NotebookPanel,
} from "@jupyterlab/notebook";

import { answerKernel } from "./connection";
import { append, insert, tidy } from "./inserting";
import { Proposals } from "./proposals";
import { prose } from "./prose";
import { figures, outline, read, stored, whole } from "./reading";
import { followNamedDisplays, LostQuestion } from "./reloads";
import { keepRowsAsLeft } from "./rows";
import { staleStrips } from "./stale";
import { showStrips } from "./strips";
import { assistWidgets, markWidgetsOfLostKernels, sendOnEnter } from "./widgets";

const ADD_PROMPT = "nbagent:add-prompt";

// Several views of one notebook share a model and a kernel connection, which must answer only once.
const served = new WeakMap<INotebookModel, [Proposals, LostQuestion]>();

function connect({ context }: NotebookPanel): [Proposals, LostQuestion] {
  const { model, sessionContext } = context;
  const proposals = new Proposals(model);
  answerKernel(sessionContext, model, {
    outline: () => outline(model, context.path),
    stored: (request) => stored(model, request),
    read: (request) => read(model, request),
    figures: (request) => figures(model, request),
    insert: (request) => insert(model, request),
    append: (request) => append(model, request),
    whole: (request) => whole(model, request),
    tidy: (request) => tidy(model, request),
    propose: (request) => proposals.add(request),
    // This is for the other windows. The one that ran the cell has the question's box.
    asking: () => null,
  });
  assistWidgets(sessionContext);
  followNamedDisplays(sessionContext, model);
  return [proposals, new LostQuestion(sessionContext, model)];
}

function serve(panel: NotebookPanel): void {
  const model = panel.context.model;
  const sources = served.get(model) ?? connect(panel);
  served.set(model, sources);
  showStrips(
    panel,
    sources.map((each) => each.changed),
    () => [...sources.flatMap((each) => each.strips()), ...staleStrips(model)],
  );
  keepRowsAsLeft(panel.content);
  markWidgetsOfLostKernels(panel);
}

function addPrompt(panel: NotebookPanel): void {
  const notebook = panel.content;
  const active = notebook.activeCell?.model;
  if (active?.type !== "code" || active.sharedModel.getSource().trim()) {
    NotebookActions.insertBelow(notebook);
    NotebookActions.changeCellType(notebook, "code");
  }
  const cell = notebook.activeCell;
  cell?.model.sharedModel.setSource("%%agent\n");
  void cell?.ready.then(() => {
    notebook.mode = "edit";
    cell.editor?.setCursorPosition({ line: 1, column: 0 });
    cell.editor?.focus();
  });
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: "jupyter-nbagent:plugin",
  description: "Lets nbagent see and write the notebook that it runs in.",
  autoStart: true,
  requires: [INotebookTracker, IEditorExtensionRegistry, IEditorLanguageRegistry],
  optional: [ICommandPalette],
  activate(
    app: JupyterFrontEnd,
    notebooks: INotebookTracker,
    extensions: IEditorExtensionRegistry,
    languages: IEditorLanguageRegistry,
    palette: ICommandPalette | null,
  ): void {
    sendOnEnter();
    notebooks.forEach(serve);
    notebooks.widgetAdded.connect((_, panel) => serve(panel));
    extensions.addExtension({
      name: "nbagent-prose",
      factory: ({ inline, model }) =>
        inline
          ? EditorExtensionRegistry.createImmutableExtension(prose(model.sharedModel.getSource(), languages))
          : null,
    });
    app.commands.addCommand(ADD_PROMPT, {
      label: "Add a Prompt Cell",
      caption: "Add a %%agent cell below (P)",
      isEnabled: () => notebooks.currentWidget !== null,
      execute: () => notebooks.currentWidget && addPrompt(notebooks.currentWidget),
    });
    palette?.addItem({ command: ADD_PROMPT, category: "Notebook Cell Operations" });
  },
};

export default plugin;
