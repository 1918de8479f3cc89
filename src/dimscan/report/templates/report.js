"use strict";
// The page's one state is a tolerance and a kind of variable. Python wrote all that each state says.

const stored = JSON.parse(byId("report-arrays").textContent);
const currentState = () => data.states[document.querySelector("[name=kind]:checked").value][byId("tolerance").valueAsNumber];
let shown = null;

// The body is `aria-busy` until all of the state is drawn.
async function showState() {
  const state = currentState(), { label, level, y } = data.stops[byId("tolerance").valueAsNumber];
  document.body.ariaBusy = true;
  const view = data.rows && await resolved(data.views[state.view], stored);
  if (state !== currentState()) return;

  if (view && (state.view !== shown?.view || state.letters !== shown.letters)) showVariables(state, view);
  for (const each of all("[data-state]")) each.textContent = state[each.dataset.state];
  byId("tolerance-label").textContent = byId("tolerance").ariaValueText = label;
  const across = (x0, x1, xref, line) => ({ type: "line", xref, x0, x1, y0: level, y1: level, line });
  const shapes = [across(0, 1, "paper", { color: MUTED, width: 1 })], [low, high] = state.interval ?? [];
  if (low) shapes.push(across(low, high ?? data.curve.x.high, "x", { color: `${state.colour}66`, width: 8 }));
  drawCurves("curve", data.curve, state.marks, y, shapes, "Irreducible");
  await shown?.drawn;
  if (state === currentState()) document.body.ariaBusy = false;
}

function showVariables(state, view) {
  // Kinds that share a model share its view, and differ in their variables' letters alone.
  const rename = (text) => (state.letters ? text.replace(/\b(z|w|pc)(?=\d+\b)/g, state.letters) : text);
  for (const part of all("template")[state.view].content.cloneNode(true).querySelectorAll("[data-part]")) {
    byId(part.dataset.part).replaceChildren(...part.childNodes);
  }
  for (const each of all(".named, .weights thead th")) each.textContent = rename(each.textContent);
  showView(view, rename);
  const own = (shown = { ...state });
  const charts = Object.entries(view.charts).flatMap(([id, every]) => chartsIn(byId(id), every.length).map((chart, at) => [chart, every[at]]));
  for (const [chart, { frame, width, values }] of charts) chart.classList.toggle("broad", Boolean(frame) && width ** 2 > 1.5 * values.values.length);
  own.drawn = (async () => {
    for (const [chart, content] of charts) {
      await new Promise(setTimeout);  // so that the slider can move on meanwhile
      if (shown !== own) return;
      const title = rename(content.title);
      if (content.frame) drawMap(chart, { ...content, title, values: content.values.values });
      else drawLines(chart, { ...content, title, x_label: content.x_label === content.title ? title : content.x_label, lines: linesOf(content.lines) });
    }
  })();
}

function setPrinting(isPrinting) {
  document.body.classList.toggle("printing", isPrinting);  // as wide as paper, so that no chart is shrunk
  redrawAll();
}

(async () => {
  const packed = byId("packed-plotly").textContent;
  if (packed) document.head.append(element("script", { textContent: await (await inflated(packed)).text() }));
  for (const each of all(".scripted")) each.hidden = false;
  for (const image of all(".paper img")) {
    image.after(saving(() => element("a", { href: image.src, download: "figure.png" }).click(), ["png"]));
  }
  if (data.signal) drawCurves("signal-curve", data.signal.chart, data.signal.marks, data.signal.chart.y, [], "Not shared with other columns");
  if (data.rows) startExplorer(await resolved(data.rows, stored));
  byId("state").addEventListener("input", showState);
  addEventListener("resize", redrawAll);
  addEventListener("beforeprint", () => setPrinting(true));
  addEventListener("afterprint", () => setPrinting(false));
  showState();
})();
