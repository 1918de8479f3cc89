"use strict";
// Plotly reads markup in its labels, so a user's text never goes to it: that is set as textContent.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("report-data").textContent);
const MUTED = "#56616b";
const GRID = "#e9edf0";
const TINY = 1e-12;
const MARKERS = [["circle", "●"], ["square", "■"], ["triangle-up", "▲"], ["diamond", "◆"]];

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

function curveTraces() {
  const { lines, logarithmic } = data.curve;
  const inPercent = (values) => values.map((v) => (v === null ? null : 100 * Math.max(v, TINY)));
  const bands = lines.filter((line) => line.low).map((line) => {
    const ranks = [...line.low.keys()].filter((k) => line.low[k] !== null && (k || !logarithmic));
    const back = [...ranks].reverse();
    return {
      x: [...ranks, ...back],
      y: inPercent([...ranks.map((k) => line.high[k]), ...back.map((k) => line.low[k])]),
      fill: "toself", fillcolor: `${line.colour}26`, mode: "none",
      hoverinfo: "skip", showlegend: false, legendgroup: line.name,
    };
  });
  const curves = lines.map((line, place) => ({
    x: [...line.values.keys()], y: inPercent(line.values),
    name: line.name, legendgroup: line.name, legendrank: place,
    mode: logarithmic && !("irreducible" in data.curve && place !== 1) ? "lines" : "lines+markers",
    connectgaps: place === 1,
    line: { color: line.colour, width: place ? 1.3 : 2.6, dash: ["solid", "dash"][place] ?? "dot" },
    marker: { size: place ? 5 : 7, symbol: MARKERS[place % MARKERS.length][0] },
    hovertemplate: "%{x} variables: %{y:.3~r}%",
  }));
  return [...bands, ...curves.reverse()];
}

function showTolerance() {
  const stop = data.stops[byId("tolerance").valueAsNumber];
  byId("answer").textContent = stop.answer;
  byId("detail").textContent = stop.detail;
  byId("tolerance-label").textContent = stop.label;
  byId("tolerance").setAttribute("aria-valuetext", stop.label);

  const { lines, last, logarithmic, title, irreducible, even } = data.curve;
  const level = 100 * stop.level;
  const bottom = 100 * Math.min(data.curve.bottom, stop.level / 1.5);
  const marks = [[stop.pca, lines[1]], [stop.best, lines[0]]].filter(([rank]) => rank).map(([rank, line]) => ({
    x: [rank], y: [Math.max(100 * line.values[rank], 1.15 * bottom)], text: [`<b>${rank}</b> `],
    mode: "markers+text", textposition: "bottom left", textfont: { size: 15, color: line.colour },
    marker: { size: 15, symbol: "circle-open", color: line.colour, line: { width: 2 } },
    cliponaxis: false, hoverinfo: "skip", showlegend: false,
  }));
  const across = (x0, x1, xref, line) => ({ type: "line", xref, x0, x1, y0: level, y1: level, line });
  const shapes = [across(0, 1, "paper", { color: MUTED, width: 1 })];
  if (stop.interval?.[0]) {
    const thick = { color: `${lines[0].colour}66`, width: 8 };
    shapes.push(across(stop.interval[0], stop.interval[1] ?? last, "x", thick));
  }
  const annotations = [];
  if (100 * irreducible > bottom) {
    const top = 100 * irreducible;
    shapes.push({ type: "rect", xref: "paper", x0: 0, x1: 1, y0: bottom, y1: top, layer: "below", fillcolor: "#56616b1f", line: { width: 0 } });
    annotations.push({ text: "Irreducible", xref: "paper", yref: "paper", x: 0.99, y: 0.01, showarrow: false });
  }
  const ticks = even ? [0, 20, 40, 60, 80, 100] : [];
  const steps = bottom > (irreducible ? 0.1 : 2) ? [1, 0.5, 0.2] : [1];
  for (let power = 2; !even && 10 ** power >= bottom; power--) {
    ticks.push(...steps.map((step) => Number(`${step}e${power}`)));
  }
  draw(byId("curve"), [...curveTraces(), ...marks], {
    showlegend: true,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    margin: { l: 10, r: 10, t: 40, b: 10 },
    uirevision: "kept",
    shapes,
    annotations,
    xaxis: {
      title: { text: "Number of variables" },
      ...(logarithmic
        ? { type: "log", range: [-0.05, Math.log10(last) + 0.05], dtick: "D2", minorloglabels: "complete" }
        : { range: [-0.3, last + 0.3], tick0: 0, dtick: last > 20 ? 5 : last > 10 ? 2 : 1 }),
    },
    yaxis: {
      title: { text: title },
      ...(even ? { range: [0, 112] } : { type: "log", range: [Math.log10(bottom), 2.15] }),
      tickvals: ticks, ticktext: ticks.map((tick) => `${tick}%`),
    },
  }, true);
}

function showLines(element) {
  const { x, lines } = JSON.parse(element.dataset.chart);
  const traces = Object.entries(lines).map(([name, y], place) => ({
    x, y, name, mode: "lines", hoverinfo: "x+y",
    line: { color: data.series[place], width: 2, dash: place ? "dash" : "solid" },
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
  const { axes, colourings, places } = data.scatter;
  const [across, up] = ["across", "up"].map((id) => axes[byId(id).selectedIndex]);
  const { name, values, classes, rest, unit } = colourings[byId("colour").selectedIndex];
  const size = places.length > 1000 ? 4.5 : 8;
  const rowsOf = (wanted) => [...values.keys()].filter((row) => wanted(values[row]));
  const points = (rows, marker) => ({
    x: rows.map((row) => across.values[row]), y: rows.map((row) => up.values[row]), customdata: rows,
    mode: "markers", hoverinfo: "none", marker: { size, opacity: 0.85, ...marker },
  });
  const traces = [];
  const legend = [legendEntry(`Colour: ${name}${unit ? ` (${unit})` : ""}`, "", "")];
  if (classes) {
    classes.forEach((text, place) => {
      // Six colours and four markers repeat together only after twelve classes.
      const [symbol, glyph] = MARKERS[place % MARKERS.length];
      const color = data.series[place % data.series.length];
      traces.push(points(rowsOf((value) => value === place), { symbol, color }));
      legend.push(legendEntry(text, glyph, color));
    });
  } else {
    const rows = rowsOf((value) => value !== null);
    traces.push(points(rows, {
      color: rows.map((row) => values[row]),
      colorscale: data.gradient.map((colour, place) => [place / (data.gradient.length - 1), colour]),
      colorbar: { thickness: 12, outlinewidth: 0, exponentformat: "power" },
    }));
  }
  const others = rowsOf((value) => value === null);
  if (others.length) {
    traces.unshift(points(others, { color: "#b8bfc5" }));
    legend.push(legendEntry(rest, "●", "#b8bfc5"));
  }
  byId("legend").replaceChildren(...legend);
  draw(byId("scatter"), traces, {
    hovermode: "closest",
    xaxis: { title: { text: across.name } },
    yaxis: { title: { text: up.name } },
  }, true);
}

function showPointed({ points: [{ customdata: row }] }) {
  const { name, values, classes, rest } = data.scatter.colourings[byId("colour").selectedIndex];
  const value = values[row] === null ? rest : classes?.[values[row]] ?? values[row];
  byId("pointed").textContent = `This one is ${data.scatter.places[row]}; ${name}: ${value}.`;
}

byId("tolerance").addEventListener("input", showTolerance);
showTolerance();
document.querySelectorAll("[data-chart]").forEach(showLines);
if (data.scatter) {
  for (const id of ["across", "up", "colour"]) byId(id).addEventListener("change", showScatter);
  showScatter();
  byId("scatter").on("plotly_hover", showPointed);
}
addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("details")) details.open = true;
});
