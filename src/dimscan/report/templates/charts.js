"use strict";
// Every chart holds its own title, axes and key, so that a saved copy is complete.
// Plotly reads markup in its labels, so a user's text goes to it only through `literal`.

const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const data = JSON.parse(byId("report-data").textContent);
const literal = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - (most >> 2) - 1)}…${text.slice(-(most >> 2))}` : text);
const INK = "#1c2329", MUTED = "#56616b", GRID = "#e9edf0";
const TINY = 1e-12;
const LETTER = 7, LINE = 16;  // pixels

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function saving(save, formats) {
  const buttons = formats.map((format) => element("button", { type: "button", onclick: () => save(format) }, format.toUpperCase()));
  return element("div", { className: "save" }, "Save as ", ...buttons);
}

// `figureFor` gives the traces and the layout for a width, and is kept for when that changes.
function draw(chart, figureFor) {
  if (!chart.figureFor) {
    const filename = chart.closest("[id]").id, { downloadImage } = Plotly;
    chart.after(saving((format) => downloadImage(chart, { format, filename, width: null, height: null, scale: format === "png" ? 3 : 1 }), ["svg", "png"]));
  }
  chart.figureFor = figureFor;
  const width = chart.clientWidth, [traces, layout] = figureFor(width);
  const axis = (own) => ({ gridcolor: GRID, zeroline: false, ticks: "outside", ticklen: 4, tickcolor: GRID, exponentformat: "power", ...own });
  return Plotly.react(chart, traces, {
    width,
    font: { family: "system-ui, sans-serif", size: 12, color: MUTED },
    showlegend: false,
    dragmode: false,
    ...layout,
    xaxis: axis(layout.xaxis),
    yaxis: axis(layout.yaxis),
  }, { displayModeBar: false, doubleClick: false, showTips: false });
}

function redrawAll() {
  for (const chart of all(".js-plotly-plot")) if (chart.clientWidth !== chart.layout.width) draw(chart, chart.figureFor);
}

// So many empty charts in this element. Those that it has are used again.
function chartsIn(parent, count) {
  while (parent.children.length < count) parent.append(element("figure", {}, element("div", { role: "img" })));
  while (parent.children.length > count) {
    Plotly.purge(parent.lastChild.firstChild);
    parent.lastChild.remove();
  }
  return [...parent.children].map((figure) => figure.firstChild);
}

// With the room that it needs above the plot.
function titleOf(text, width) {
  const lines = text.match(new RegExp(`\\S.{0,${Math.floor(width / LETTER) - 2}}(?=\\s|$)|\\S+`, "g")) ?? [];
  const title = { text: lines.map(literal).join("<br>"), font: { size: 13, color: INK }, x: 0, pad: { l: 4, t: lines.length > 1 ? 16 : 4 }, y: 1, yanchor: "top" };
  return [title, 10 + LINE * lines.length];
}

// `lines` are x and then one for each name.
function drawLines(chart, { title, x_label, y_label, names, lines: [x, ...lines], looks = [] }) {
  chart.ariaLabel = `${title} ${y_label} against ${x_label}`;
  return draw(chart, (width) => {
    const [heading, top] = titleOf(title, width), hasKey = names.some((name) => name && name !== y_label);
    const traces = lines.map((y, at) => ({
      x, y, name: literal(shortened(names[at], Math.floor(width / LETTER) - 8)), mode: "lines", hoverinfo: "x+y",
      line: { color: data.colours[at], width: 2, dash: ["solid", "dash", "dot"][at], ...looks[at] },
    }));
    const fits = names.reduce((sum, name) => sum + 45 + LETTER * name.length, 0) < width;
    const key = hasKey * (8 + 19 * (fits ? 1 : names.length));
    return [traces, {
      title: heading, height: top + 190 + key, showlegend: hasKey,
      margin: { l: 62, r: 12, t: top, b: 44 + key, autoexpand: false },
      legend: { orientation: fits ? "h" : "v", x: -55 / (width - 74), y: -42 / 146, yanchor: "top", bgcolor: "#fff0", maxheight: 2000 },
      xaxis: { title: { text: literal(x_label), font: { size: 12 }, standoff: 6 }, nticks: 7 },
      yaxis: { title: { text: literal(shortened(y_label, 30)), font: { size: 11 }, standoff: 4 }, nticks: 6 },
    }];
  });
}

// A bar of colours, so many pixels below a plot of this height.
function colourBar(below, height, own) {
  return { orientation: "h", y: -below / height, yanchor: "top", ypad: 0, thickness: 10, outlinewidth: 0, nticks: 6, tickangle: 0, exponentformat: "power", ...own };
}

// `values` run along each line of pixels, from the top one down.
function drawMap(chart, { title, frame, width: across, values, range: [zmin, zmax], colours, key }) {
  const down = values.length / across, z = linesOf({ shape: [down, across], values });
  const dx = (frame.right - frame.left) / across, dy = (frame.bottom - frame.top) / down;
  const text = [title, frame.caption].filter(Boolean).join(", ");
  const ticks = key ? { tickvals: key.map(([at]) => at), ticktext: key.map(([, label]) => label) } : {};
  chart.ariaLabel = `Map: ${text}`;
  return draw(chart, (width) => {
    const [heading, top] = titleOf(text, width), shape = Math.min(Math.max(across / down, 0.4), 4);
    const height = Math.min((width - 62) / shape, 300);
    const fitted = (label, length) => (6 * label.length > length + 30 ? label.replace(/ \(.*/, "") : label);
    const axis = (label, length, range) => ({ title: { text: literal(fitted(label, length)), font: { size: 11 }, standoff: 2 }, range, showgrid: false, nticks: 6 });
    return [[{
      type: "heatmap", z, x0: frame.left + dx / 2, dx, y0: frame.top + dy / 2, dy, zmin, zmax, hoverinfo: key ? "x+y" : "x+y+z",
      colorscale: data.gradients[colours], colorbar: colourBar(44, height, { nticks: width < 220 ? 3 : 6, ...ticks }),
    }], {
      title: heading, height: top + height + 78, plot_bgcolor: "#d9d9d9",
      margin: { l: 50, r: width - 50 - height * shape, t: top, b: 78, autoexpand: false },
      xaxis: axis(frame.x_label, height * shape, [frame.left, frame.right]),
      yaxis: axis(frame.y_label, height, [frame.bottom, frame.top]),
    }];
  });
}

function axisOf({ title, low, high, logarithmic, ticks }) {
  return {
    title: { text: literal(title), standoff: 14 }, automargin: true,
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
  draw(byId(id), () => [curveTraces(chart, marks), {
    height: 340, showlegend: true, uirevision: "kept", shapes, annotations,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    margin: { l: 10, r: 10, t: 30, b: 10 },
    xaxis: axisOf(chart.x),
    yaxis: axisOf(y),
  }]);
}
