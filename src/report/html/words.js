// Numbers and states, in words.

const NOT_KNOWN = "–";

function isKnown(value) {
  return value !== null && value !== undefined;
}

function whole(value) {
  return isKnown(value) ? value.toLocaleString("en-US") : NOT_KNOWN;
}

function counted(count, noun) {
  return `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
}

// The data writes NaN and the infinities as words, which Number reads.
function number(given, digits = 3) {
  if (!isKnown(given)) return NOT_KNOWN;
  const value = Number(given);
  const size = Math.abs(value);
  if (Number.isNaN(value)) return "NaN";
  let text = String(Number(size.toPrecision(digits)));
  if (size === Infinity) text = "∞";
  else if (size >= 1e6 || (size > 0 && size < 1e-3)) text = Number(text).toExponential();
  else if (Number.isInteger(size)) text = String(size);
  return (value < 0 ? "−" : "") + text.replace("e+", "e").replace("e-", "e−");
}

function percent(share, digits = 2) {
  if (!isKnown(share) || !Number.isFinite(Number(share))) return number(share);
  if (share > 0.999 && share < 1) return "over 99.9%"; // which is not all
  return `${number(share * 100, share >= 0.1 ? 3 : digits)}%`;
}

function rounded(count) {
  return count >= 1e6 ? `${count / 1e6}M` : count >= 1e3 ? `${count / 1e3}k` : String(count);
}

// Which side of 1 it is on must not be rounded away.
function times(factor) {
  if (!Number.isFinite(factor)) return number(factor);
  const text = number(factor, 2);
  return `${text === "1" && factor !== 1 ? (factor > 1 ? "just over 1" : "just under 1") : text}×`;
}

const EXACT_DB = 200;

function decibels(value) {
  if (!isKnown(value)) return NOT_KNOWN;
  return value >= EXACT_DB ? "exact" : `${value.toFixed(1).replace("-", "−")} dB`;
}

function gain(value) {
  if (!isKnown(value)) return NOT_KNOWN;
  return `${value > -0.05 ? "+" : "−"}${Math.abs(value).toFixed(1)} dB`;
}

function milliseconds(value) {
  return isKnown(value) ? `${number(value)} ms` : NOT_KNOWN;
}

function shapeText(shape) {
  return shape.length ? shape.map((size) => (size < 0 ? "?" : size)).join("×") : "scalar";
}

function fileName(path) {
  return path.split("/").filter(Boolean).pop() ?? path;
}

const properNames = new Set([
  ...Object.values(views.labels ?? {}),
  ...(views.graph?.tensors ?? []),
  ...(report.inputs ?? []).map((input) => input.name),
  ...[report, ...(report.runs ?? []), ...(report.results ?? [])].map((run) => run.backend),
]);

// Messages start in lower case, which a name must keep.
function sentence(text) {
  if (!text) return null;
  const first = /^[a-z]+(?=[ ,])/.exec(text)?.[0];
  const start = first && !properNames.has(first) ? text[0].toUpperCase() + text.slice(1) : text;
  return /[.?!]"?$/.test(start) ? start : `${start}.`;
}

// Per state of an op, a finding, a run or a backend: its tone and its shape.
const STATES = new Map([
  ["exact", ["plain", "dot"]],
  ["identical", ["good", "circle"]],
  ["rounding", ["fine", "circle"]],
  ["fault", ["bad", "diamond"]],
  ["fallback", ["bad", "diamond"]],
  ["error", ["bad", "diamond"]],
  ["unchecked", ["doubt", "box"]],
  ["inconclusive", ["doubt", "box"]],
  ["delegate", ["good", "circle"]],
  ["delegated", ["good", "circle"]],
  ["partial", ["doubt", "square"]],
  ["cpu", ["doubt", "square"]],
  ["aligned", ["fine", "circle"]],
  ["differs", ["bad", "diamond"]],
  ["unaligned", ["doubt", "box"]],
  ["lossy", ["fine", "circle"]],
  ["picked", ["good", "circle"]],
]);

function lookOf(state) {
  const [tone, shape] = STATES.get(state) ?? ["plain", "ring"];
  return { tone: `tone-${tone}`, shape };
}
