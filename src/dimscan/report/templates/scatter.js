"use strict";
// The sampled rows on two variables. A column has a `name` and `values`, and may have a `unit`,
// `levels` with the `legend` of those that get a colour, or the start and period of its `turn`.

const roomFor = ({ levels }, usual) => usual + (levels ? 32 : 0);  // an axis, in pixels
const titled = ({ name, unit }) => (unit ? `${name} (${unit})` : name);

// Rows of one level are spread a little, or they would hide each other.
const jittered = ({ values, levels, at }, row) => values[row] + (levels ? 0.6 * ((row * Math.sqrt(at + 2.5)) % 1) - 0.3 : 0);

// With `outliers`, without that share of the rows at each end, if they take much of the room.
function extent({ values, levels, turn }, outliers = 0) {
  const sorted = Float64Array.from(values).sort(), spanning = (skipped) => [sorted[skipped], sorted.at(-1 - skipped)];
  const [low, high] = turn ? [turn[0], turn[0] + turn[1]] : spanning(0), [from, to] = spanning(Math.floor(outliers * sorted.length));
  const room = levels ? 0.5 : 0.05 * (high - low) || 0.5, reach = levels || turn || from === to ? Infinity : 0.25 * (to - from);
  return [Math.max(low - room, from - reach), Math.min(high + room, to + reach)];
}

function dotTraces(across, up, colour, height, below) {
  const rows = [...across.values.keys()], { levels, legend = [], values } = colour;
  const dots = (own, name, marker) => ({
    x: own.map((row) => jittered(across, row)), y: own.map((row) => jittered(up, row)), customdata: own,
    name: literal(shortened(name, 22)), showlegend: name !== "", mode: "markers", hoverinfo: "none",
    marker: { size: 2.2 * data.rows.size, opacity: 0.85, ...marker },
  });
  const isColoured = (row) => (levels ? legend.includes(values[row]) : Number.isFinite(values[row]));
  const rest = rows.filter((row) => !isColoured(row)), known = rows.filter(isColoured);
  const traces = rest.length ? [{ ...dots(rest, levels ? "Other or missing" : "Missing", { color: data.no_value }), legendrank: 2000 }] : [];
  if (levels) {
    const of = (level, at) => dots(known.filter((row) => values[row] === level), levels[level], { color: data.looks[at][0], symbol: data.looks[at][1] });
    return [...traces, ...legend.map(of)];
  }
  // A few extreme rows would take all the colours.
  const color = known.map((row) => values[row]), sorted = Float64Array.from(color).sort(), clipped = Math.floor(0.01 * sorted.length);
  const ends = colour.turn ? extent(colour) : [sorted[clipped], sorted.at(-1 - clipped)];
  return [...traces, dots(known, "", {
    color, colorscale: data.gradients[colour.turn ? "twilight" : "viridis"], ...(ends[0] < ends[1] && { cmin: ends[0], cmax: ends[1] }),
    colorbar: colourBar(below + 6 + 22 * traces.length, height, { title: { text: literal(titled(colour)), side: "top" } }),
  })];
}

// Each path ends in an arrow and its feature's name, which moves on until it covers no other.
function pathMarks(paths, [[left, right], [bottom, top]], width, height) {
  const traces = paths.map(({ x, y }) => ({ x, y, mode: "lines", line: { color: INK, width: 1.5 }, hoverinfo: "skip", showlegend: false }));
  const taken = [];
  const annotations = paths.flatMap(({ name, x, y }) => {
    const tip = { x: x.at(-1), y: y.at(-1) }, text = shortened(name, 36), half = 3.2 * text.length;
    const across = width * (tip.x - left) / (right - left), up = height * (tip.y - bottom) / (top - bottom);
    const step = (tip.y >= y.at(-2) ? up < height - 2 * LINE : up < 2 * LINE) ? LINE : -LINE;
    const box = { across: Math.min(Math.max(across, half), width - half), up: up + 0.6 * step, half };
    while (taken.some((other) => Math.abs(other.across - box.across) < other.half + half && Math.abs(other.up - box.up) < 0.8 * LINE)) box.up += step / 4;
    taken.push(box);
    return [
      { ...tip, ax: x.at(-2), ay: y.at(-2), axref: "x", ayref: "y", text: "", arrowhead: 2, arrowwidth: 1.5, arrowcolor: INK },
      { ...tip, text: literal(text), showarrow: false, xanchor: "center", yanchor: "middle", xshift: box.across - across, yshift: box.up - up, borderpad: 0, font: { size: 11, color: INK }, bgcolor: "#ffffffb3" },
    ];
  });
  return { traces, annotations };
}

function drawScatter({ across, up, colour, paths, ranges }) {
  const axis = (column, range) => ({
    title: { text: literal(titled(column)), standoff: 6 }, range: [...range],
    ...(column.levels && { tickvals: [...column.levels.keys()], ticktext: column.levels.map((each) => literal(shortened(each, 7))), tickfont: { size: 10 } }),
  });
  const margin = { l: roomFor(up, 58), r: 12, t: 10 }, below = roomFor(across, 48);
  return draw(byId("scatter"), (width) => {
    const height = Math.min(380, 0.8 * width), dots = dotTraces(across, up, colour, height, below);
    const { traces, annotations } = pathMarks(paths, ranges, width - margin.l - margin.r, height);
    const named = dots.filter(({ showlegend }) => showlegend), entrywidth = LETTER * greatest([4, ...named.map(({ name }) => Math.min(name.length, 22))]);
    const key = 19 * Math.ceil(named.length / Math.max(1, Math.floor((width - margin.l - margin.r) / (entrywidth + 46)))) + (colour.levels ? 34 : 68);
    return [[...dots, ...traces], {
      height: margin.t + height + below + key, margin: { ...margin, b: below + key, autoexpand: false },
      annotations, showlegend: true, hovermode: "closest",
      legend: { orientation: "h", x: 0, y: -(below - 4) / height, yanchor: "top", entrywidth, maxheight: 2000, itemsizing: "constant", title: { text: colour.levels ? literal(colour.name) : "", side: "top" } },
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",  // or a finger could not scroll past it
      xaxis: axis(across, ranges[0]),
      yaxis: axis(up, ranges[1]),
    }];
  });
}

// For each axis: where it starts in the chart, its length in pixels, and its range.
function scatterAxes() {
  const { width, height, margin: { l, r, t, b }, xaxis, yaxis } = byId("scatter").layout;
  return [[l, width - l - r, xaxis.range], [height - b, t + b - height, yaxis.range]];
}

function placeMark(mark, point) {
  const axes = scatterAxes(), shares = axes.map(([, , [low, high]], at) => (point[at] - low) / (high - low));
  const [left, top] = axes.map(([start, length], at) => `${start + length * Math.min(Math.max(shares[at], 0), 1)}px`);
  Object.assign(mark.style, { left, top });
  mark.classList.toggle("beyond", !shares.every((share) => share >= 0 && share <= 1));
}

function pointUnder({ clientX, clientY }) {
  const { left, top } = byId("scatter").getBoundingClientRect(), pixels = [clientX - left, clientY - top];
  return scatterAxes().map(([start, length, [low, high]], at) => low + (high - low) * (pixels[at] - start) / length);
}
