"use strict";
// A point among the variables starts at a real row, and is decoded wherever the reader moves it.

const LISTED = 100;  // features
const CHECKED = 250, USUAL = 0.98, NEAR = 0.2;  // rows; their share that has a neighbour so near; standard deviations
const OUTLIERS = 0.005;
const ARROWS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowDown: [1, -1], ArrowUp: [1, 1] };
const explorer = { picked: {} };  // what the reader chose, by the id of each menu

const wrapped = (value, [start, period]) => value - period * Math.floor((value - start) / period);
const sum = (values) => values.reduce((a, b) => a + b, 0);

function spreadOf(values) {
  const known = values.filter(Number.isFinite), mean = sum(known) / known.length;
  return Math.sqrt(sum(known.map((each) => (each - mean) ** 2)) / known.length) || Math.abs(mean) || 1;
}

// To so many digits after the first of the column's spread.
function rounded(column, value, digits) {
  const decimals = digits - Math.floor(Math.log10(column.spread ??= spreadOf(column.values)));
  return Number(decimals > 100 ? value.toPrecision(digits + 1) : value.toFixed(Math.max(decimals, 0)));
}

function written(column, value, digits) {
  if (!Number.isFinite(value)) return column.isExact && column.levels ? "other or missing" : "missing";
  if (column.levels) return column.levels[value];
  return `${!column.isExact ? rounded(column, value, digits) : Number.isInteger(value) ? value : Number(value.toPrecision(9))}`;
}

function gapIn({ levels, turn }, from, to) {
  if (levels) return Number.isFinite(from) ? Number(from !== to) : NaN;
  return turn ? wrapped(to - from, [-turn[1] / 2, turn[1]]) : to - from;
}

function fillMenu(id, names, index) {
  byId(id).replaceChildren(...names.map((name) => new Option(name)));
  byId(id).selectedIndex = explorer.picked[id] < names.length ? explorer.picked[id] : index;
}

// `rows` is what report/explorer.py says of them, with its arrays unpacked.
function startExplorer(rows) {
  const { targets, given, labels, features } = rows.groups, lines = linesOf(rows.features);
  for (const column of [...targets, ...given, ...labels]) column.values = column.values.values;
  for (const column of labels) column.isExact = true;
  features.forEach((column, at) => { column.values = lines[at]; });
  const classes = rows.classes?.map((each, at) => ({ ...each, values: targets[0].values.map((own) => own === at) }));
  Object.assign(explorer, { rows, given, outputs: classes ?? (targets.length ? targets : features) });
  const groups = { Targets: targets, "Given columns": given, Labels: labels, Features: features, Model: [data.views[0].error] };
  const options = Object.entries(groups).filter(([, own]) => own.length).map(([label, own]) => {
    const group = element("optgroup", { label });
    for (const { name } of own) group.append(new Option(name));
    return group;
  });
  explorer.colours = Object.values(groups).flat().slice(0, -1);
  byId("colour").replaceChildren(...options);
  byId("colour").selectedIndex = explorer.colours.indexOf(rows.groups[rows.opening[0]][rows.opening[1]]);
  byId("paths").checked = !rows.field;  // single cells would only crowd it
  listen();
}

// `rename` gives the variables of a model that several kinds share the letters of this one.
function showView(view, rename) {
  const lines = linesOf(view.codes), count = lines[0].length, { given, rows } = explorer;
  const variables = view.variables.map((each, at) => ({ ...each, name: rename(each.name), values: lines[at], at }));
  const controls = [...variables, ...given.map((each, k) => ({ ...each, values: each.values.subarray(0, count), at: lines.length + k }))];
  const error = { ...view.error, values: view.error.values.values };
  Object.assign(explorer, { view, controls, error, axes: [...variables, error], lines: [...lines, ...given.map(({ values }) => values)] });
  explorer.slopes = view.slopes && linesOf(view.slopes);
  explorer.points = Array.from({ length: count }, (_, row) => apart(controls.map(({ values }) => values[row])));
  controls.forEach((control, k) => {
    const own = Float64Array.from(explorer.points, (point) => point[k]);
    Object.assign(control, { spread: spreadOf(own), low: least(own), high: greatest(own) });
    equip(control, k);
  });
  explorer.usualGap = usualGap([...controls.keys()]);
  explorer.order = [...explorer.points.keys()].sort((a, b) => rows.places[a] - rows.places[b]);
  fillMenu("start", explorer.order.map((row) => rows.names[row]), 0);
  fillMenu("across", explorer.axes.map(({ name }) => name), 0);
  fillMenu("up", explorer.axes.map(({ name }) => name), 1);
  byId("explorer").classList.toggle("still", !view.decoder);
  explorer.start = explorer.chosen < count ? explorer.chosen : centralRow();
  showAxes();
  startFrom(explorer.start);
}

// Each own column without what those before it predict. Other variables stay as they are.
function apart(values) {
  explorer.slopes?.forEach((line, k) => {
    for (let later = k + 1; later < explorer.slopes.length; later++) values[later] -= values[k] * line[later];
  });
  return values;
}

// Between two points, in standard deviations, over these controls. A new level counts for two.
function distance(a, b, among) {
  let total = 0;
  for (const k of among) {
    const control = explorer.controls[k];
    total += (gapIn(control, a[k], b[k]) / (control.levels ? 0.5 : control.spread)) ** 2;
  }
  return Math.sqrt(total);
}

function nearestGap(point, among) {
  return least(explorer.points.map((other) => (other === point ? Infinity : distance(point, other, among))));
}

function usualGap(among) {
  const gaps = Float64Array.from(explorer.points.slice(0, CHECKED), (point) => nearestGap(point, among)).sort();
  return Math.max(gaps[Math.floor(USUAL * (gaps.length - 1))], NEAR);
}

// Whether it lies beyond all rows, or further from any than they lie from each other. That is asked
// of the scatter's plane too, since among many variables every row is far from all others.
function hasLeft(point) {
  const { controls, plane } = explorer;
  const isBeyond = controls.some(({ low, high, spread, turn }, k) => !turn && Math.max(low - point[k], point[k] - high) > NEAR * spread);
  return isBeyond || nearestGap(point, [...controls.keys()]) > explorer.usualGap || nearestGap(point, plane) > explorer.usualGapInPlane;
}

function centralRow() {
  const { points, controls, outputs } = explorer, among = [...controls.keys()];
  const middle = among.map((k) => Float64Array.from(points, (point) => point[k]).sort()[points.length >> 1]);
  const distances = points.slice(0, outputs[0].values.length).map((point) => distance(point, middle, among));
  return distances.indexOf(least(distances));
}

function startFrom(row) {
  explorer.start = row;
  explorer.first = explorer.lines.map((values) => values[row]);
  explorer.codes = [...explorer.first];
  explorer.real = Float64Array.from(explorer.outputs, ({ values }) => values[row] ?? NaN);
  explorer.rebuilt = explorer.view.decoder && decoded();
  byId("start").selectedIndex = explorer.order.indexOf(row);
  nameRow(row);
  showPoint();
}

function decoded() {
  const values = decode(explorer.view.decoder, explorer.codes);
  return explorer.rows.decoded.values.map((at) => values[at]);
}

// An own column takes the later ones with it, as it does in real rows.
function move(k, value) {
  const { at, turn, levels } = explorer.controls[k], { codes, slopes } = explorer;
  if (levels) value = Math.min(Math.max(Math.round(value), 0), levels.length - 1);
  const step = (turn ? wrapped(value, turn) : value) - codes[at];
  slopes?.[k]?.forEach((slope, later) => { if (later > k) codes[later] += step * slope; });
  codes[at] = turn ? wrapped(value, turn) : value;
}

function equip(control, k) {
  const line = document.querySelector(`[data-control="${k}"]`), { name, levels, turn } = control;
  const oninput = ({ target }) => {
    const value = levels ? target.selectedIndex : target.valueAsNumber;
    if (!Number.isFinite(value)) return;
    move(k, value);
    showPoint(target);
  };
  if (levels) control.inputs = [element("select", { ariaLabel: name, oninput }, ...levels.map((level) => new Option(level)))];
  else control.inputs = ["range", "number"].map((type) => element("input", { type, step: "any", ariaLabel: name, oninput }));
  control.inputs[0].onkeydown = ({ key, target }) => {  // an angle's two ends are the same
    const [from, to] = ARROWS[key]?.[1] > 0 ? [target.max, target.min] : [target.min, target.max];
    if (turn && ARROWS[key] && Math.abs(target.value - from) < 1e-9 * turn[1]) target.value = to;
  };
  line.querySelector(".inputs").replaceChildren(...control.inputs);
}

// `source` is the input that the reader is using, which is left alone.
function showPoint(source) {
  const { controls, codes, first, view } = explorer, point = apart(controls.map(({ at }) => codes[at]));
  controls.forEach((control, k) => {
    const { at, turn, levels, low, high, inputs: [slider, box] } = control, shift = codes[at] - point[k];
    const [min, max] = turn ? [turn[0], turn[0] + turn[1]] : [low + shift, high + shift];
    if (levels) slider.selectedIndex = codes[at];
    else if (slider !== source) Object.assign(slider, { min, max, value: codes[at] });
    if (box && box !== source) box.value = rounded(control, codes[at], 2);
  });
  const hasMoved = codes.some((value, at) => value !== first[at]), isOutside = hasMoved && hasLeft(point);
  byId("explorer").classList.toggle("outside", isOutside);
  byId("outside").textContent = isOutside ? "The point has left the data. No real row is near it, so this row is only a guess." : "";
  byId("reset").disabled = !hasMoved;
  placeMarks();
  if (!view.decoder) return;
  explorer.moved = hasMoved ? decoded() : null;
  const { real, rebuilt, moved, outputs, rows } = explorer;
  const changes = real.map((_, at) => (moved ? gapIn(outputs[at], rebuilt[at], moved[at]) : gapIn(outputs[at], real[at], rebuilt[at])));
  (rows.field ? showField : rows.spectrum ? showSpectrum : showList)(changes, moved ? "Moved minus rebuilt" : "Rebuilt minus real");
}

function showList(changes) {
  const { real, rebuilt, moved, outputs, rows: { scales } } = explorer;
  const sizes = changes.map((change, at) => change / scales.values[at] || 0);
  const order = [...outputs.keys()].sort((a, b) => Math.abs(sizes[b]) - Math.abs(sizes[a])).slice(0, LISTED);
  const cell = (...content) => element("td", {}, ...content), longest = Math.max(1, Math.abs(sizes[order[0]]));
  const lines = order.map((at) => {
    const output = outputs[at], half = 50 * sizes[at] / longest, bar = element("i");
    Object.assign(bar.style, { width: `${Math.abs(half)}%`, left: `${50 + Math.min(half, 0)}%` });
    const values = [written(output, real[at], 4), written(output, rebuilt[at], 2), moved ? written(output, moved[at], 2) : ""];
    return element("tr", {}, element("th", { scope: "row" }, titled(output)), ...values.map((text) => cell(text)), cell(bar));
  });
  byId("list").hidden = false;
  byId("list").querySelector("tbody").replaceChildren(...lines);
  byId("compared").textContent = moved ? "Change" : "Miss";
  const part = outputs.length > LISTED ? ` These are ${LISTED} of ${outputs.length.toLocaleString("en")}.` : "";
  byId("listed").textContent = outputs.length > 1 ? `The largest ${moved ? "changes" : "misses"} come first.${part}` : "";
}

function showSpectrum(changes, comparison) {
  const { real, rebuilt, moved, outputs, rows: { spectrum, unit } } = explorer, [upper, lower] = chartsIn(byId("row"), 2);
  const axes = { x_label: `${outputs[0].name} to ${outputs.at(-1).name}`, y_label: `Value (${unit})` };
  const looks = [{ color: data.no_value, width: 5, dash: "solid" }, { color: data.colours[0], width: 1.5, dash: "solid" }, { color: data.colours[1], dash: "solid" }];
  const lines = [spectrum.values, real, rebuilt, ...(moved ? [moved] : [])];
  drawLines(upper, { ...axes, title: "", names: ["Real", "Rebuilt", "Moved"].slice(0, lines.length - 1), lines, looks });
  drawLines(lower, { ...axes, title: comparison, names: [""], lines: [spectrum.values, changes], looks: [looks[moved ? 2 : 1]] });
}

function showField(changes, comparison) {
  const { real, rebuilt, moved, rows: { field, unit } } = explorer, charts = chartsIn(byId("row"), moved ? 4 : 3);
  const reach = greatest(changes.map((change) => Math.abs(change) || 0)) || 1;
  const show = (chart, title, values, own) => {
    drawMap(chart, { ...field, title: `${title} (${unit})`, values: field.pixels.values.map((at) => values[at] ?? NaN), ...own });
  };
  if (moved) show(charts[3], "Moved", moved);
  else [["Real row", real], ["Rebuilt row", rebuilt]].forEach((own, at) => show(charts[at], ...own));
  show(charts[2], comparison, changes, { range: [-reach, reach], colours: "RdBu_r" });
}

const shownAxes = () => ["across", "up"].map((id) => explorer.axes[byId(id).selectedIndex]);
const shownColour = () => explorer.colours[byId("colour").selectedIndex] ?? explorer.error;

function showAxes() {
  explorer.plane = [...new Set(shownAxes().map(({ at }) => at))].filter((at) => at !== undefined);
  explorer.usualGapInPlane = usualGap(explorer.plane);
  explorer.zoom = shownAxes().map((each) => extent(each, OUTLIERS));
  showScatter();
}

function showScatter() {
  const [across, up] = shownAxes(), { names, paths, drawn } = explorer.view.biplot;
  const length = paths.shape[1] / names.length, along = ({ at }, name) => linesOf(paths)[at].slice(name * length, (name + 1) * length);
  const hasPaths = byId("paths").checked && explorer.plane.length === 2 && !across.levels && !up.levels;
  const chosen = hasPaths ? [...linesOf(drawn)[across.at * paths.shape[0] + up.at]].filter((name) => name >= 0) : [];
  const isNew = !byId("scatter").on;
  drawScatter({
    across, up, colour: shownColour(), ranges: explorer.zoom,
    paths: chosen.map((name) => ({ name: names[name], x: along(across, name), y: along(up, name) })),
  });
  const isIn = (row) => [across, up].every(({ values }, k) => values[row] >= explorer.zoom[k][0] && values[row] <= explorer.zoom[k][1]);
  const beyond = across.values.filter((_, row) => !isIn(row)).length;
  Object.assign(byId("unzoom"), { hidden: !beyond, textContent: `Show ${beyond.toLocaleString("en")} more` });
  if (isNew) listenToScatter();
}

function placeMarks() {
  const axes = shownAxes(), start = axes.map((each) => jittered(each, explorer.start));
  placeMark(byId("origin"), start);
  placeMark(byId("point"), axes.map(({ at }, k) => start[k] + (explorer.codes[at] - explorer.first[at] || 0)));
}

function nameRow(row) {
  const colour = shownColour();
  byId("pointed").textContent = `${explorer.rows.names[row]}. ${titled(colour)}: ${written(colour, colour.values[row], 4)}.`;
}

function choose(row) {
  startFrom(explorer.chosen = row);
}

// The earlier variable first, since an own column takes later ones with it.
function moveInPlane(values) {
  const targets = shownAxes().map(({ at }, k) => [at, values[k]]).filter(([at]) => at !== undefined);
  for (const [at, value] of targets.sort(([a], [b]) => a - b)) move(at, value);
  showPoint();
}

function onArrows(target, step) {
  target.onkeydown = (event) => {
    if (!ARROWS[event.key]) return;
    event.preventDefault();
    step(...ARROWS[event.key]);
  };
}

function listenToScatter() {
  const chart = byId("scatter");
  chart.on("plotly_hover", ({ points: [{ customdata }] }) => nameRow(customdata));
  chart.on("plotly_unhover", () => nameRow(explorer.start));
  chart.on("plotly_click", ({ points: [{ customdata }] }) => choose(customdata));
  chart.on("plotly_afterplot", () => explorer.codes && placeMarks());
  chart.on("plotly_relayout", () => {
    explorer.zoom = scatterAxes().map(([, , range]) => [...range]);
    showScatter();
  });
}

function listen() {
  const point = byId("point");
  point.onpointerdown = ({ pointerId }) => point.setPointerCapture(pointerId);
  point.onpointermove = (event) => point.hasPointerCapture(event.pointerId) && moveInPlane(pointUnder(event));
  onArrows(point, (axis, sign) => {
    const [low, high] = scatterAxes()[axis][2], step = sign * (shownAxes()[axis].levels ? 1 : (high - low) / 50);
    moveInPlane(shownAxes().map(({ at }, k) => explorer.codes[at] + (k === axis ? step : 0)));
  });
  onArrows(byId("scatter"), (axis, sign) => {  // to the next row along that axis
    const { values } = shownAxes()[axis], order = [...values.keys()].sort((a, b) => values[a] - values[b]);
    choose(order[order.indexOf(explorer.start) + sign] ?? explorer.start);
  });
  for (const id of ["across", "up"]) {
    byId(id).onchange = () => {
      explorer.picked[id] = byId(id).selectedIndex;
      showAxes();
      showPoint();
    };
  }
  byId("colour").onchange = byId("paths").onchange = () => {
    showScatter();
    nameRow(explorer.start);
  };
  byId("unzoom").onclick = () => {
    explorer.zoom = shownAxes().map((each) => extent(each));
    showScatter();
  };
  byId("start").onchange = () => choose(explorer.order[byId("start").selectedIndex]);
  byId("reset").onclick = () => startFrom(explorer.start);
}
