/** Makes a prompt cell's editor wrap and colour its text as Markdown, with each `{variable}` marked. */

import { language, syntaxTree } from "@codemirror/language";
import { Compartment, EditorState, type Extension, Prec, type Range } from "@codemirror/state";
import { Decoration, type DecorationSet, EditorView, ViewPlugin, type ViewUpdate } from "@codemirror/view";
import type { IEditorLanguageRegistry } from "@jupyterlab/codemirror";

const HEAD_CHARS = 2000;
// Comments and blank lines may stand above the magic.
const MAGIC = /^((?:[ \t]*(?:#.*)?\n)*)(%%agent(_system)?(?:[ \t].*)?)(?:\n|$)/;
const NAME = String.raw`[\p{L}_][\p{L}\p{N}_]*`;
const PLACEHOLDER = new RegExp(String.raw`(?<![{\\$^])\{${NAME}(?:\.${NAME}|\[[^\[\]{}\n]+\])*\}`, "gu");
const AS_TYPED = /Code|Math/;

const magicMark = Decoration.mark({ class: "nbagent-magic" });
const variableMark = Decoration.mark({ class: "nbagent-variable" });

function magicOf(state: EditorState): RegExpExecArray | null {
  return MAGIC.exec(state.sliceDoc(0, HEAD_CHARS));
}

export function prose(source: string, languages: IEditorLanguageRegistry): Extension {
  const wrapping = new Compartment();
  const colouring = new Compartment();
  const look = [EditorView.lineWrapping, marks];
  const startsAsPrompt = MAGIC.test(source.slice(0, HEAD_CHARS));

  const follower = ViewPlugin.define((view) => {
    let isPrompt: boolean | null = startsAsPrompt ? null : false;
    let destroyed = false;
    const follow = async () => {
      const now = magicOf(view.state) !== null;
      if (now === isPrompt) return;
      isPrompt = now;
      // An editor may not be changed from within its own update, so this waits even when it need not.
      const markdown = await (now ? languages.getLanguage("text/x-ipythongfm") : null);
      if (destroyed || now !== isPrompt) return;
      const colours = markdown?.support ? language.of(markdown.support.language) : [];
      view.dispatch({ effects: [wrapping.reconfigure(now ? look : []), colouring.reconfigure(colours)] });
    };
    void follow();
    return {
      update: (update: ViewUpdate) => void (update.docChanged && follow()),
      destroy: () => {
        destroyed = true;
      },
    };
  });
  // Wrapping starts at once, since a windowed notebook measures its cells as they appear.
  return [follower, Prec.highest([wrapping.of(startsAsPrompt ? look : []), colouring.of([])])];
}

const marks: Extension = [
  ViewPlugin.define(
    (view) => ({
      decorations: marked(view),
      update(update: ViewUpdate) {
        this.decorations = marked(update.view);
      },
    }),
    { decorations: (plugin) => plugin.decorations },
  ),
  // An apostrophe in prose opens nothing.
  EditorState.languageData.of(() => [{ closeBrackets: { brackets: ["(", "[", "{"] } }]),
];

function marked(view: EditorView): DecorationSet {
  const magic = magicOf(view.state);
  if (!magic) return Decoration.none;
  const [, above, line, isSystem] = magic;
  const ranges: Range<Decoration>[] = [magicMark.range(0, above.length + line.length)];
  // Nothing is filled into a system prompt's cell, or with --raw.
  if (!isSystem && !/\s--raw\b/.test(line)) {
    for (const { from, to } of view.visibleRanges) {
      for (const found of view.state.sliceDoc(from, to).matchAll(PLACEHOLDER)) {
        const start = from + found.index;
        if (start > above.length && !isAsTyped(view.state, start)) {
          ranges.push(variableMark.range(start, start + found[0].length));
        }
      }
    }
  }
  return Decoration.set(ranges, true);
}

function isAsTyped(state: EditorState, position: number): boolean {
  for (const cursor = syntaxTree(state).cursorAt(position, 1); ; ) {
    if (AS_TYPED.test(cursor.name)) return true;
    if (!cursor.parent()) return false;
  }
}
