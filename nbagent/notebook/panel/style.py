"""The panel's style sheet."""

from nbagent.notebook.widgets import controls

STYLE = (
    controls.STYLE
    + """
.nba.nba-panel { gap: 0; max-width: 980px; border: 1px solid rgba(128,128,128,0.35); border-radius: 10px;
  overflow: hidden; background: var(--jp-layout-color0) }
.nba-panel .nba-heading { padding: 10px 16px 6px; background: rgba(128,128,128,0.08) }
.nba-panel .nba-heading b { font-size: 15px; margin-right: 6px }
.nba-panel .nba-heading select { min-width: 130px }
.nba-panel .nba-heading .widget-label { width: auto; font-size: 12px; opacity: 0.7 }
.nba-panel .nba-problem { padding: 0 16px; background: rgba(128,128,128,0.08) }
.nba-panel .nba-quiet { font-size: 12px; opacity: 0.7 }
.nba-panel .nba-empty { padding: 28px 0; text-align: center; font-size: 13px; opacity: 0.65 }

.nba.nba-panel .nba-tabs { padding: 0 6px; overflow-x: auto; background: rgba(128,128,128,0.08);
  box-shadow: inset 0 -1px rgba(128,128,128,0.35) }
.nba.nba-panel .nba-tabs > div { display: flex }
.nba.nba-panel .nba-tabs .jupyter-button:enabled { height: 34px; margin: 0; padding: 0 12px; border: 0;
  border-bottom: 2px solid transparent; border-radius: 0; outline-offset: -2px; box-shadow: none;
  background: none; color: var(--jp-ui-font-color2) }
.nba.nba-panel .nba-tabs .jupyter-button:focus:not(:focus-visible) { outline: 0 }
.nba.nba-panel .nba-tabs .jupyter-button:is(:hover, .mod-active) { color: var(--jp-ui-font-color0) }
.nba.nba-panel .nba-tabs .jupyter-button.mod-active { border-bottom-color: var(--jp-brand-color1);
  font-weight: 600 }
.nba.nba-panel .nba-pages { padding: 14px 16px 16px }

.nba.nba-panel .nba-list { gap: 0; max-height: 520px; overflow: auto }
.nba.nba-panel .nba-tool { align-items: flex-start; flex-wrap: nowrap; padding: 5px 0;
  border-bottom: 1px solid rgba(128,128,128,0.2) }
.nba-panel .widget-checkbox { flex: none; width: auto }
.nba-panel .widget-checkbox label { font: 600 12px/28px var(--jp-code-font-family, monospace);
  cursor: pointer }
.nba-panel .widget-checkbox input { vertical-align: -2px }
.nba-panel .nba-tool .widget-checkbox { width: 190px }
.nba-panel .nba-tool label { overflow: hidden; text-overflow: ellipsis; white-space: nowrap }
.nba-panel .nba-tool summary { cursor: pointer; padding: 4px 0; font-size: 13px }
.nba.nba-panel .nba-tool .jupyter-button { height: 24px; margin-top: 2px; padding: 0 10px; font-size: 12px }
.nba.nba-panel .nba-built-ins { gap: 0 20px }

.nba.nba-panel .nba-field { flex-wrap: nowrap; align-items: flex-start }
.nba.nba-panel .nba-field > .nba-html { flex: 0 0 34%; padding-top: 4px; font-size: 13px }
.nba.nba-panel .nba-members { margin-left: 4px; padding-left: 12px;
  border-left: 2px solid rgba(128,128,128,0.25) }
.nba.nba-panel .nba-outcome { margin-top: 4px; padding-top: 12px;
  border-top: 1px solid rgba(128,128,128,0.2) }
.nba.nba-panel .nba-grid { display: grid; grid-template-columns: repeat(auto-fit, minmax(190px, 1fr));
  gap: 10px 12px }
.nba.nba-panel .nba-setting { flex-direction: column; align-items: stretch; height: auto }
.nba.nba-panel .nba-setting .widget-label { width: auto; height: auto; margin: 0 0 3px; text-align: left;
  font-size: 12px; line-height: 1.5; color: var(--jp-ui-font-color2) }
.nba.nba-panel .nba-setting :is(input, textarea) { flex: none; width: 100%; height: auto; min-height: 28px }

.nba.nba-panel .nba-scroll { flex-direction: column-reverse; max-height: 480px; overflow: auto }
.nba.nba-panel .nba-scroll > * { flex-shrink: 0 }
.nba-panel .nba-prompt { width: fit-content; max-width: 80%; max-height: 200px; overflow: auto;
  margin: 6px 0 8px auto; padding: 7px 13px; border-radius: 14px 14px 4px 14px; white-space: pre-wrap;
  background: rgba(53,121,212,0.16) }
.nba-panel .nba-waiting { opacity: 0.6 }
.nba-panel .nba-waiting::after { content: "Waits for the kernel"; display: block; font-size: 11px }
.nba.nba-panel .nba-unsent .nba-row { justify-content: flex-end }
.nba.nba-panel .nba-composer { align-items: flex-end; flex-wrap: nowrap }
.nba.nba-panel .nba-table { max-height: 420px; overflow: auto }
.nba-panel .nba-table table { width: 100% }
.nba-panel .nba-charts { display: grid; grid-template-columns: repeat(auto-fit, minmax(280px, 1fr));
  gap: 8px 24px; margin-bottom: 12px }
.nba-panel .nba-charts svg { width: 100%; max-height: 220px; font-size: 11px }
"""
)


def paging(count: int) -> str:
    """Show only the page of the tab that is chosen. The browser does it, so it works while a cell runs."""
    return "".join(
        f".nba-tabs:not(:has(.mod-active:nth-child({number}))) + .nba-pages > :nth-child({number})"
        " { display: none }\n"
        for number in range(1, count + 1)
    )
