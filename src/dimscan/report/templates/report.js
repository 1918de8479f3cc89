"use strict";
// Plotly reads markup in its labels, so a user's text is set as textContent, outside the chart.
// The names of curves, variables and losses do go to it, through `literal`.

const byId = (id) => document.getElementById(id);
const all = (selector) => document.querySelectorAll(selector);
const literal = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
const data = JSON.parse(byId("report-data").textContent);
const MUTED = "#56616b";
const GRID = "#e9edf0";
const TINY = 1e-12;
const GLYPHS = { circle: "●", square: "■", "triangle-up": "▲", diamond: "◆" };

// The sets of variables, of which the first is in the page, and the pictures that they share.
const views = data.scatter ? [byId("view").cloneNode(true), ...[...all("template.view")].map((each) => each.content)] : [];
const maps = Object.fromEntries(views.flatMap((view) => [...view.querySelectorAll("[data-map][src]")].map((each) => [each.dataset.map, each.src])));
const picked = {};  // what the reader chose in the scatter's menus
let shown = null;

function draw(element, traces, layout, toolbar) {
  const axis = (own) => ({ gridcolor: GRID, zeroline: false, automargin: true, ticks: "outside", ticklen: 4, tickcolor: GRID, ...own });
  const touch = matchMedia("(pointer: coarse)").matches;
  const first = !element.data;
  const drawn = Plotly.react(element, traces, {
    font: { family: "system-ui, sans-serif", size: 12, color: MUTED },
    margin: { l: 10, r: 10, t: 10, b: 10 },
    showlegend: false,
    dragmode: touch ? false : "zoom",  // or a finger could not scroll past the chart
    ...layout,
    xaxis: axis(layout.xaxis),
    yaxis: axis(layout.yaxis),
  }, {
    responsive: true,
    displaylogo: false,
    displayModeBar: toolbar && !touch ? "hover" : false,
    modeBarButtons: [["toImage", "resetScale2d"]],
    toImageButtonOptions: { format: "svg", filename: element.id },
  });
  if (first) {
    element.on("plotly_afterplot", () => makeScalable(element));
    drawn.then(() => makeScalable(element));
  }
}

function makeScalable(element) {
  for (const svg of element.querySelectorAll(".main-svg")) {
    svg.setAttribute("viewBox", `0 0 ${svg.getAttribute("width")} ${svg.getAttribute("height")}`);
  }
}

function axisOf({ title, low, high, logarithmic, ticks }) {
  return {
    title: { text: literal(title), standoff: 14 },
    type: logarithmic ? "log" : "linear",
    range: logarithmic ? [low, high].map(Math.log10) : [low, high],
    tickvals: ticks.map(([at]) => at), ticktext: ticks.map(([, label]) => label),
  };
}

function curveTraces(chart, marks) {
  const positive = (values) => values.map((v) => (v === null ? null : Math.max(v, TINY)));
  // The best is wide and lies beneath, since it runs along whichever other curve leads.
  const series = [...chart.series.entries()].reverse();
  const bands = series.flatMap(([place, { bands, colour }]) => bands.map(([ranks, low, high]) => ({
    x: [...ranks, ...[...ranks].reverse()], y: positive([...high, ...[...low].reverse()]),
    fill: "toself", fillcolor: `${colour}26`, mode: "none",
    hoverinfo: "skip", showlegend: false, legendgroup: `${place}`,
  })));
  const lines = series.map(([place, { label, ranks, errors, colour, dash, marker, is_best }]) => ({
    x: ranks, y: positive(errors), name: literal(label), legendgroup: `${place}`, legendrank: place,
    mode: marker ? "lines+markers" : "lines",
    line: { color: colour, width: is_best ? 3.4 : 1.3, dash },
    marker: { size: is_best ? 9 : 5, symbol: marker, line: { color: colour, width: 1 } },
    hovertemplate: "%{x} variables: %{y:.3~p}",
  }));
  const rings = marks.map(([rank, error, color]) => ({
    x: [rank], y: [error], text: [`<b>${rank}</b> `],
    mode: "markers+text", textposition: "bottom left", textfont: { size: 15, color },
    marker: { size: 16, symbol: "circle-open", color, line: { width: 2 } },
    cliponaxis: false, hoverinfo: "skip", showlegend: false,
  }));
  return [...bands, ...lines, ...rings];
}

function drawCurves(id, chart, marks, y, shapes, floorName) {
  const annotations = [];
  if (chart.irreducible > y.low) {
    shapes.push({ type: "rect", xref: "paper", x0: 0, x1: 1, y0: y.low, y1: chart.irreducible, layer: "below", fillcolor: "#56616b1f", line: { width: 0 } });
    annotations.push({ text: floorName, xref: "paper", yref: "paper", x: 0.99, y: 0.01, showarrow: false });
  }
  draw(byId(id), curveTraces(chart, marks), {
    showlegend: true,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    margin: { l: 10, r: 10, t: 40, b: 10 },
    uirevision: "kept",
    shapes,
    annotations,
    xaxis: axisOf(chart.x),
    yaxis: axisOf(y),
  }, true);
}

function showTolerance() {
  const { answer, detail, label, level, y, marks, interval } = data.stops[byId("tolerance").valueAsNumber];
  byId("answer").textContent = answer;
  byId("detail").textContent = detail;
  byId("tolerance-label").textContent = label;
  byId("tolerance").setAttribute("aria-valuetext", label);

  const { series, x } = data.curve;
  const across = (x0, x1, xref, line) => ({ type: "line", xref, x0, x1, y0: level, y1: level, line });
  const shapes = [across(0, 1, "paper", { color: MUTED, width: 1 })];
  if (interval?.[0]) {
    shapes.push(across(interval[0], interval[1] ?? x.high, "x", { color: `${series.at(-1).colour}66`, width: 8 }));
  }
  drawCurves("curve", data.curve, marks, y, shapes, "Irreducible");
  if (data.scatter) showChoice();
}

function showChoice() {
  const { listed, nearest } = data.stops[byId("tolerance").valueAsNumber];
  const choice = data.kinds[document.querySelector("[name=kind]:checked").value].choices[listed];
  // The sections differ in height from view to view, so hold the one that is being read in place.
  const held = [...all("#explorer section")].findLast((each) => each.getBoundingClientRect().top < innerHeight / 2);
  const top = held?.getBoundingClientRect().top;
  byId("listed").selectedIndex = listed;
  byId("nearest").textContent = nearest;
  byId("shown-count").textContent = choice.size;
  byId("shown-title").textContent = choice.title;
  byId("shown-text").textContent = choice.text;
  if (choice.view !== shown?.view || choice.letters !== shown.letters) showView(choice);
  for (const each of all(".options")) each.textContent = choice.options;
  if (held) {
    const same = byId(held.id) ?? byId("shown");
    const wanted = same.id === held.id ? Math.max(top, innerHeight / 2 - same.offsetHeight) : byId("switch").offsetHeight;
    scrollBy(0, same.getBoundingClientRect().top - wanted);
  }
}

function showView(choice) {
  shown = choice;
  all("#view .js-plotly-plot").forEach((each) => Plotly.purge(each));
  byId("view").replaceChildren(...views[choice.view].cloneNode(true).childNodes);
  for (const image of all("#view [data-map]")) image.src = maps[image.dataset.map];
  if (choice.letters) {  // kinds that share a model share its view, and differ in these alone
    for (const each of all("#view .named, #linear thead th, #couplings th")) {
      each.textContent = each.textContent.replace(/\b(z|w|pc)(?=\d+\b)/g, choice.letters);
    }
  }
  for (const [id, index] of Object.entries(picked)) if (index < byId(id).length) byId(id).selectedIndex = index;
  showScatter();
  byId("scatter").on("plotly_hover", showPointed);
  showCharts([...all("#view [data-chart]")]);
}

// One at a time, so that the slider can move on meanwhile.
function showCharts([first, ...rest]) {
  if (!first?.isConnected) return;
  showLines(first);
  setTimeout(showCharts, 0, rest);
}

function showLines(element) {
  const { x, lines } = JSON.parse(element.dataset.chart);
  const traces = Object.entries(lines).map(([name, y], place) => ({
    x, y, name: literal(name), mode: "lines", hoverinfo: "x+y",
    line: { color: data.colours[place], width: 2, dash: place ? "dash" : "solid" },
  }));
  draw(element, traces, {
    font: { family: "system-ui, sans-serif", size: 11, color: MUTED },
    margin: { l: 10, r: 6, t: 6, b: 20 },
    dragmode: false,
    showlegend: traces.length > 1,
    legend: { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom" },
    xaxis: { nticks: 7 },
    yaxis: { nticks: 5, exponentformat: "power" },
  }, false);
}

function legendEntry(text, glyph, colour) {
  const entry = document.createElement("span");
  const mark = entry.appendChild(document.createElement("i"));
  mark.textContent = glyph;
  mark.style.color = colour;
  entry.append(text);
  return entry;
}

// A view has the first so many rows of those that the colourings describe.
function colouring() {
  const { colourings } = data.scatter;
  const chosen = colourings[byId("colour").selectedIndex];
  const errors = data.axes[data.axes_by_view[shown.view].at(-1)];
  return {
    ...chosen,
    numbers: chosen === colourings.at(-2) ? errors : chosen.numbers?.slice(0, errors.length),
    groups: chosen.groups.map((each) => ({ ...each, rows: each.rows.filter((row) => row < errors.length) })),
  };
}

function showScatter() {
  const axis = (menu) => [menu.selectedOptions[0].textContent, data.axes[data.axes_by_view[shown.view][menu.selectedIndex]]];
  const [[across, x], [up, y]] = [axis(byId("across")), axis(byId("up"))];
  const { title, groups, numbers } = colouring();
  const points = (rows, marker) => ({
    x: rows.map((row) => x[row]), y: rows.map((row) => y[row]), customdata: rows,
    mode: "markers", hoverinfo: "none", marker: { size: 2.2 * data.scatter.size, opacity: 0.85, ...marker },
  });
  const traces = groups.map(({ rows, colour, marker }) => points(rows, { color: colour, symbol: marker }));
  if (numbers) {
    const rows = [...numbers.keys()].filter((row) => numbers[row] !== null);
    traces.push(points(rows, {
      color: rows.map((row) => numbers[row]),
      colorscale: data.gradient.map((colour, place) => [place / (data.gradient.length - 1), colour]),
      colorbar: { thickness: 12, outlinewidth: 0, exponentformat: "power" },
    }));
  }
  const keys = groups.map(({ label, colour, marker }) => legendEntry(label, GLYPHS[marker], colour));
  byId("legend").replaceChildren(legendEntry(`Colour: ${title}`, "", ""), ...keys);
  draw(byId("scatter"), traces, {
    hovermode: "closest",
    xaxis: { title: { text: literal(across) } },
    yaxis: { title: { text: literal(up) } },
  }, true);
}

function showPointed({ points: [{ customdata: row, curveNumber }] }) {
  const { name, groups, numbers } = colouring();
  const value = groups[curveNumber]?.label ?? numbers[row];
  byId("pointed").textContent = `This one is ${data.scatter.places[row]}; ${name}: ${value}.`;
}

byId("tolerance").addEventListener("input", showTolerance);
showTolerance();
if (data.signal) {
  const { chart, marks } = data.signal;
  drawCurves("signal-curve", chart, marks, chart.y, [], "Not shared with other columns");
}
if (data.scatter) {
  byId("switch").hidden = false;
  byId("switch").addEventListener("change", ({ target }) => {
    if (target.id === "listed") {
      byId("tolerance").value = data.stops.findIndex((stop) => stop.listed === target.selectedIndex && !stop.nearest);
    }
    showTolerance();
  });
  byId("view").addEventListener("change", ({ target }) => {
    picked[target.id] = target.selectedIndex;
    showScatter();
  });
}
addEventListener("beforeprint", () => {
  for (const details of all("details")) details.open = true;
  all("#view [data-chart]:not(.js-plotly-plot)").forEach(showLines);
});
