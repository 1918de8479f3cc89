"use strict";
// Unpacks the arrays of report/arrays.py, and runs the graphs of models/tracing.py on one row.
// A tensor is a `shape`, and its `values` with the last axis running fastest.

const TYPES = { uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array, int32: Int32Array, float32: Float32Array, float64: Float64Array };
const sizeOf = (shape) => shape.reduce((size, length) => size * length, 1);
const zeros = (shape) => ({ shape, values: new Float64Array(sizeOf(shape)) });
const linesOf = ({ shape: [count, length], values }) => Array.from({ length: count }, (_, line) => values.subarray(line * length, (line + 1) * length));

async function inflated(base64) {
  const text = atob(base64), bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

async function unpacked({ type, shape, bytes, lows, steps }) {
  const planes = new Uint8Array(await (await inflated(bytes)).arrayBuffer());
  const size = sizeOf(shape), width = TYPES[type].BYTES_PER_ELEMENT, joined = new Uint8Array(planes.length);
  for (let byte = 0; byte < width; byte++) {
    for (let at = 0; at < size; at++) joined[at * width + byte] = planes[byte * size + at];
  }
  const whole = { shape, values: Float64Array.from(new TYPES[type](joined.buffer)) };
  if (steps) {
    linesOf(whole).forEach((line, k) => line.set(line.map((count) => (count ? (count + lows[k]) * steps[k] : NaN))));
  }
  return whole;
}

// A copy of `content`, with a tensor in place of each reference to one of the `stored` arrays.
async function resolved(content, stored) {
  if (content === null || typeof content !== "object") return content;
  if ("array" in content) {
    const whole = await (stored[content.array].whole ??= unpacked(stored[content.array]));
    return sizeOf(content.shape) === whole.values.length ? whole : spread(whole, content.shape);
  }
  const copy = Array.isArray(content) ? [...content] : { ...content };
  const inner = Object.keys(copy).filter((key) => typeof copy[key] === "object");
  await Promise.all(inner.map(async (key) => { copy[key] = await resolved(copy[key], stored); }));
  return copy;
}

// In another shape: an axis of length 1 is repeated, and any other may be cut short.
function spread(tensor, shape) {
  if (`${tensor.shape}` === `${shape}`) return tensor;
  const own = [...Array(shape.length - tensor.shape.length).fill(1), ...tensor.shape], result = zeros(shape);
  const strides = own.map((length, axis) => (length === 1 ? 0 : sizeOf(own.slice(axis + 1))));
  let next = 0;
  (function copy(axis, start) {
    for (let at = 0; at < shape[axis]; at++) {
      if (axis + 1 < shape.length) copy(axis + 1, start + at * strides[axis]);
      else result.values[next++] = tensor.values[start + at * strides[axis]];
    }
  })(0, 0);
  return result;
}

const elementwise = (formula) => (inputs) => {
  const axes = Math.max(...inputs.map(({ shape }) => shape.length));
  const lengths = (axis) => inputs.map(({ shape }) => shape.at(axis - axes) ?? 1);
  const shape = Array.from({ length: axes }, (_, axis) => lengths(axis).find((length) => length !== 1) ?? 1);
  const [a, b = a, c = a] = inputs.map((each) => spread(each, shape).values);
  return { shape, values: a.map((_, at) => formula(a[at], b[at], c[at])) };
};

const reduced = (formula) => ([tensor, second], { axis, axes, keepdims }) => {
  const along = axis ?? (axes ?? second.values)[0], length = tensor.shape[along];
  const inner = sizeOf(tensor.shape.slice(along + 1));
  const { shape, values } = zeros(tensor.shape.flatMap((own, at) => (at !== along ? own : keepdims ? 1 : [])));
  const line = (at) => Array.from({ length }, (_, k) => tensor.values[(Math.floor(at / inner) * length + k) * inner + (at % inner)]);
  return { shape, values: values.map((_, at) => formula(line(at))) };
};

function product([a, b]) {
  const inner = a.shape.at(-1), width = b.shape.length > 1 ? b.shape.at(-1) : 1;
  const result = zeros([...a.shape.slice(0, -1), ...(b.shape.length > 1 ? [width] : [])]);
  const sums = result.values, weights = b.values;
  a.values.forEach((value, at) => {
    const line = Math.floor(at / inner), matrix = b.shape.length > 2 ? Math.floor(line / a.shape.at(-2)) : 0;
    const from = ((matrix * inner + (at % inner)) * width) % weights.length, to = line * width;
    for (let k = 0; k < width; k++) sums[to + k] += value * weights[from + k];
  });
  return result;
}

function concatenated(parts, { axis }) {
  const result = zeros(parts[0].shape.with(axis, parts.reduce((sum, { shape }) => sum + shape[axis], 0)));
  for (let next = 0, block = 0; next < result.values.length; block++) {
    for (const { shape, values } of parts) {
      const size = sizeOf(shape.slice(axis));
      result.values.set(values.subarray(block * size, (block + 1) * size), next);
      next += size;
    }
  }
  return result;
}

const greatest = (line) => line.reduce((a, b) => Math.max(a, b));
const least = (line) => line.reduce((a, b) => Math.min(a, b));
const FORMULAS = {
  Add: (a, b) => a + b, Sub: (a, b) => a - b, Mul: (a, b) => a * b, Div: (a, b) => a / b, Mod: (a, b) => a % b,
  Neg: (a) => -a, Reciprocal: (a) => 1 / a, Pow: Math.pow, Abs: Math.abs, Sqrt: Math.sqrt,
  Exp: Math.exp, Log: Math.log, Sin: Math.sin, Atan: Math.atan, Tanh: Math.tanh,
  Max: (a, b) => Math.max(a, b), Min: (a, b) => Math.min(a, b), Floor: Math.floor, Round: Math.round,
  Less: (a, b) => a < b, LessOrEqual: (a, b) => a <= b, Greater: (a, b) => a > b, GreaterOrEqual: (a, b) => a >= b,
  Equal: (a, b) => a === b, IsNaN: Number.isNaN, And: (a, b) => a && b, Or: (a, b) => a || b, Not: (a) => !a,
  Where: (a, b, c) => (a ? b : c),
};
const OPERATORS = {
  ...Object.fromEntries(Object.entries(FORMULAS).map(([name, formula]) => [name, elementwise(formula)])),
  MatMul: product,
  Concat: concatenated,
  ReduceSum: reduced((line) => line.reduce((a, b) => a + b, 0)),
  ReduceMax: reduced(greatest),
  ReduceMin: reduced(least),
  ArgMax: reduced((line) => line.indexOf(greatest(line))),
  Identity: ([tensor]) => tensor,
  Cast: ([tensor]) => tensor,  // every number here is a float64
  Shape: () => ({ shape: [1], values: Float64Array.of(1) }),
  Expand: ([tensor, { values }]) => spread(tensor, [...values]),
  Flatten: ([{ values }]) => ({ shape: [1, values.length], values }),
  Gather: ([{ values }, places]) => ({ shape: [1, ...places.shape], values: places.values.map((at) => values[at]) }),
};

function decode({ constants, nodes }, codes) {
  const tensors = [{ shape: [1, codes.length], values: Float64Array.from(codes) }, ...constants];
  for (const [operator, inputs, attributes] of nodes) {
    tensors.push(OPERATORS[operator](inputs.map((number) => tensors[number]), attributes));
  }
  return tensors.at(-1).values;
}
