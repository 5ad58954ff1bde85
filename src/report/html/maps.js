// A plate's feature maps, one plane at a time. analysis/views/maps.c writes them.

const NON_FINITE_CODES = { 253: -Infinity, 254: Infinity, 255: NaN };
// Past this ratio, one scale for both maps would leave one of them blank.
const MOST_SHARED_STRETCH = 6;

function bytesOf(base64) {
  return Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
}

function decode(map, count) {
  if (!map.codes) return new Array(count).fill(map.low);
  return Array.from(bytesOf(map.codes), (byte) =>
    map.has_non_finite && byte in NON_FINITE_CODES
      ? NON_FINITE_CODES[byte]
      : map.low + map.step * (byte - (map.origin ?? 0)),
  );
}

function spanOf(values) {
  const finite = values.filter(Number.isFinite);
  return finite.length ? [smallest(finite), largest(finite)] : [0, 0];
}

// The two spans as one, unless that would flatten the first.
function sharedSpans(first, second) {
  const both = [Math.min(first[0], second[0]), Math.max(first[1], second[1])];
  const own = first[1] - first[0];
  return own && both[1] - both[0] > MOST_SHARED_STRETCH * own ? [first, second] : [both, both];
}

function pixelsOf(plate) {
  const [height, width] = plate.size.map((size, axis) => Math.ceil(size / plate.block[axis]));
  return { height, width, count: height * width };
}

function planeCount(plate) {
  return plate.batches * (plate.channels || 1);
}

function planeNoun(plate) {
  return plate.channels ? "channel" : "slice";
}

function planeName(plate, plane) {
  if (!plate.channels || plate.batches === 1) return String(plane);
  return `${Math.floor(plane / plate.channels)}:${plane % plate.channels}`;
}

// A plane's maps, each with its title, values and ramp. `names` has the titles.
function layersOf(plate, plane, names) {
  const { count } = pixelsOf(plate);
  const stored = { ...plane };
  if (plate.difference && !plane.difference)
    Object.assign(stored, { expected: plane.actual, difference: { low: 0 } });
  const layers = ["expected", "actual", "difference", "residue"]
    .filter((key) => stored[key])
    .map((key) => ({
      key,
      name: names[key],
      values: decode(stored[key], count),
      isRough: stored[key].codes && !stored[key].is_exact,
      isError: key === "difference" || key === "residue",
      ramp: errorRamp(plate.difference?.largest ?? 0),
    }));
  const tensors = layers.filter((layer) => !layer.isError);
  const spans = sharedSpans(spanOf(tensors[0].values), spanOf(tensors.at(-1).values));
  tensors.forEach((layer, i) => (layer.ramp = valueRamp(...spans[i])));
  return layers;
}

function pixelText(plate, layers, row, column) {
  const place = [row, column].map((at, axis) => {
    const first = at * plate.block[axis];
    const last = Math.min(first + plate.block[axis], plate.size[axis]) - 1;
    return last > first ? `${first}–${last}` : first;
  });
  const values = layers.map(({ key, values, isRough }) => {
    const value = values[row * pixelsOf(plate).width + column];
    return `${key} ${isRough && value && Number.isFinite(value) ? "≈" : ""}${number(value)}`;
  });
  return `Row ${place[0]}, column ${place[1]}: ${values.join(", ")}`;
}

function mapFigures(plate, layers) {
  const { height, width } = pixelsOf(plate);
  const hint = "The difference is actual − expected. Point at a map to read its values.";
  const readout = html("p", "readout", hint);
  const pictures = layers.map((layer) => {
    const canvas = paint("map", layer.values, width, layer.ramp);
    canvas.style.aspectRatio = clamp(plate.size[1] / plate.size[0], 0.75, 3);
    canvas.setAttribute("role", "img");
    canvas.setAttribute("aria-label", `${layer.key} values as a map`);
    canvas.addEventListener("pointerleave", () => fill(readout, hint));
    canvas.addEventListener("pointermove", ({ offsetX, offsetY }) => {
      const row = clamp(Math.floor((offsetY / canvas.clientHeight) * height), 0, height - 1);
      const column = clamp(Math.floor((offsetX / canvas.clientWidth) * width), 0, width - 1);
      fill(readout, pixelText(plate, layers, row, column));
    });
    const caption = html(
      "figcaption",
      null,
      html("b", null, layer.name[0]),
      " ",
      soft(layer.name[1]),
    );
    caption.title = layer.name.join(" ");
    const isBlank = layer.isError && layer.values.every((value) => value === 0);
    const frame = html("div", "frame", canvas, isBlank && html("span", null, "zero everywhere"));
    return html("figure", { "data-map": layer.key }, caption, frame, colourBar(layer.ramp));
  });
  return [html("div", "maps", pictures), readout];
}

function planePicker(plate, choose) {
  const { width, count } = pixelsOf(plate);
  const options = plate.maps.map((plane) => {
    const values = decode(plane.difference ?? plane.actual, count);
    const ramp = plane.difference
      ? errorRamp(plate.difference.largest)
      : valueRamp(...spanOf(values));
    return [plane, [paint("map", values, width, ramp), planeName(plate, plane.plane)]];
  });
  return choices(planeNoun(plate), options, plate.maps[0], choose, "planes");
}

function planesText(plate) {
  const total = planeCount(plate);
  const all = counted(total, planeNoun(plate));
  if (plate.maps.length < total)
    return `${plate.maps.length} of ${all}${plate.worst ? ": those that differ most" : ""}`;
  return `All ${all}${plate.worst ? ", largest difference first" : ""}`;
}

// What was done to make the maps fit, and what their odd colour is.
function mapRemarks(plate, layers) {
  const [height, width] = plate.block;
  const block = plate.size[0] > 1 ? `${height}×${width} block` : `run of ${width} values`;
  const which = plate.worst ? "the value that differs most in" : "the first value of";
  const hasNonFinite = layers.some(({ values }) => !values.every(Number.isFinite));
  const [expected, actual] = layers.map(({ ramp }) => ramp);
  const isApart = actual && (expected.low !== actual.low || expected.high !== actual.high);
  const remarks = [
    height * width > 1 && `Reduced to fit: each point is ${which} a ${block}.`,
    hasNonFinite && (plate.size[0] > 1 ? "Magenta is NaN or infinity." : "× is NaN or infinity."),
    isApart && plate.size[0] > 1 && "The first two maps have scales of their own.",
  ].filter(Boolean);
  return remarks.length > 0 && html("p", "small soft", remarks.join(" "));
}
