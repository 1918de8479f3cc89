"use strict";
// Plotly reads markup in its labels, so a user's text is set as textContent, outside the chart.
// The names of curves, variables and losses do go to it, through `literal`.

const byId = (id) => document.getElementById(id);
const literal = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
const data = JSON.parse(byId("report-data").textContent);
const MUTED = "#56616b";
const GRID = "#e9edf0";
const TINY = 1e-12;
const GLYPHS = { circle: "●", square: "■", "triangle-up": "▲", diamond: "◆" };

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

function showScatter() {
  const { axes, colourings, size } = data.scatter;
  const [[across, x], [up, y]] = ["across", "up"].map((id) => axes[byId(id).selectedIndex]);
  const { title, groups, numbers } = colourings[byId("colour").selectedIndex];
  const points = (rows, marker) => ({
    x: rows.map((row) => x[row]), y: rows.map((row) => y[row]), customdata: rows,
    mode: "markers", hoverinfo: "none", marker: { size: 2.2 * size, opacity: 0.85, ...marker },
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
  const { name, groups, numbers } = data.scatter.colourings[byId("colour").selectedIndex];
  const value = groups[curveNumber]?.label ?? numbers[row];
  byId("pointed").textContent = `This one is ${data.scatter.places[row]}; ${name}: ${value}.`;
}

byId("tolerance").addEventListener("input", showTolerance);
showTolerance();
if (data.signal) {
  const { chart, marks } = data.signal;
  drawCurves("signal-curve", chart, marks, chart.y, [], "Not shared with other columns");
}
document.querySelectorAll("[data-chart]").forEach(showLines);
if (data.scatter) {
  for (const id of ["across", "up", "colour"]) byId(id).addEventListener("change", showScatter);
  showScatter();
  byId("scatter").on("plotly_hover", showPointed);
}
addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("details")) details.open = true;
});
