// The pictures of one op's result, with what they show in words.

// It stays as it is from op to op.
let chosenPlate = "local";

function elementCount(plate) {
  return plate.shape.reduce((a, b) => a * b, 1);
}

function positionOf(shape, element) {
  const position = [];
  for (const size of [...shape].reverse()) {
    position.unshift(element % size);
    element = Math.floor(element / size);
  }
  return `[${position.join(", ")}]`;
}

function differenceText(plate) {
  const { difference, worst } = plate;
  const count = elementCount(plate);
  if (!difference) return "The oracle has no result of this shape to compare them with.";
  if (!worst) return count > 1 ? `All ${whole(count)} values are equal.` : "The value is equal.";
  const wild = difference.non_finite;
  return (
    `${whole(difference.differing + wild)} of ${counted(count, "value")} ` +
    `${difference.differing + wild === 1 ? "differs" : "differ"}` +
    `${wild ? `, ${whole(wild)} of them by a NaN or an infinity` : ""}. ` +
    `The worst, at ${positionOf(plate.shape, worst.element)}, is ${number(worst.actual, 8)} ` +
    `for ${number(worst.expected, 8)}.`
  );
}

function residueRemark(plate, station, unit) {
  const { differing, non_finite: open, largest: left } = plate.residue;
  const rest = open ? ` It says nothing of ${counted(open, "value")}.` : "";
  const words = differing
    ? `the largest difference falls from ${number(plate.difference.largest)} to ${number(left)}` +
      `${station.is_in_steps ? ` ${unit}` : ""}.`
    : `no difference is left: it gives ${open ? "the other" : "all"} ` +
      `${counted(elementCount(plate) - open, "value")} exactly.`;
  return remark("good", "Recomputed with ", code(station.hypothesis), `, ${words}${rest}`);
}

// `words` has `expected` and `actual`, which say whose values they are, and `about`.
function plateView(plate, station, words, isLocal) {
  const unit = station.is_in_steps ? "steps" : "real units";
  const names = {
    expected: ["Expected", words.expected],
    actual: ["Actual", words.actual],
    difference: ["Difference", plate.size[0] > 1 ? "" : "actual − expected"],
    residue: ["Residue", `under ${station.hypothesis}`],
  };
  const maps = html("div", "stack");
  const show = (plane) => {
    const layers = layersOf(plate, plane, names);
    const pictures =
      plate.size[0] > 1 ? mapFigures(plate, layers) : vectorFigures(plate, layers, unit);
    fill(maps, pictures, mapRemarks(plate, layers));
  };
  show(plate.maps[0]);
  const layout = plate.channels ? `, channels ${plate.is_interleaved ? "last" : "first"}` : "";
  return [
    html(
      "p",
      "small",
      soft(
        `${words.about} The sample is `,
        code(plate.sample),
        `; the result is ${shapeText(plate.shape)}${layout}, in ${unit}. `,
      ),
      differenceText(plate),
    ),
    planeCount(plate) > 1 &&
      html("div", null, html("h4", null, planesText(plate)), planePicker(plate, show)),
    maps,
    plate.residue && residueRemark(plate, station, unit),
    plate.worst &&
      html(
        "div",
        "charts",
        histogramChart(plate, unit, isLocal && station.allowance),
        scatterChart(plate, unit),
        plate.by_plane && byPlaneChart(plate, unit),
      ),
  ];
}

function whyNoPictures(station) {
  if (!station) return "No pictures: this op's result was not captured.";
  if (station.is_empty) return "No pictures: this op's result has no elements.";
  if (!views.has_tensors) return "No pictures: the page was written with --html-no-tensors.";
  if (station.is_too_large)
    return "No pictures: drawing this result would take more memory than --memory allows.";
  if (station.is_left_out)
    return "This op's pictures were left out to keep the page small. Faults, and the ops that differ most, have theirs.";
  return "No pictures: this op's result holds no numbers.";
}

// `words` has those of plateView for `local` and for `accumulated`.
function stationView(station, words) {
  if (!station?.plates) return empty(whyNoPictures(station));
  const { plates } = station;
  const holder = html("div", "stack");
  const show = (key) => fill(holder, plateView(plates[key], station, words[key], key === "local"));
  const first = plates[chosenPlate] ? chosenPlate : "local";
  const options = [
    ["local", "This op alone"],
    ["accumulated", "With inherited error"],
  ];
  show(first);
  return html(
    "div",
    "stack divided",
    plates.accumulated &&
      html(
        "div",
        null,
        choices("What to compare", options, first, (key) => show((chosenPlate = key))),
      ),
    holder,
  );
}

// Per op: the station whose result it makes or leads to.
function stationsByOp(track) {
  const stations = new Map();
  const all = track?.stations ?? [];
  const bySize = [...all].sort((a, b) => b.ops.length - a.ops.length);
  for (const station of bySize) for (const op of station.ops) stations.set(op, station);
  for (const station of all) stations.set(station.op, station);
  return stations;
}

function leftOutText(track) {
  const stations = track?.stations ?? [];
  const say = (key, reason) => {
    const missing = stations.filter((station) => station[key]).length;
    return missing
      ? ` ${reason}, ${whole(missing)} of ${counted(stations.length, "result")} have no pictures.`
      : "";
  };
  return (
    say("is_left_out", "To keep the page small") + say("is_too_large", "To stay within --memory")
  );
}
