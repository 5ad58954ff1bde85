// Charts along the network: panels above one another, with the ops' indices across.

const PANEL_HEAD = 34;
const SEVERITY_ORDER = ["exact", "aligned", "lossy", "rounding", "unchecked", "differs", "fault"];

// A panel has a `title`, a `height`, the `text` of a value, and `points` of {op, value, state}.
// It may have a `line` of {op, value}, and a `limit`.
function drawPanel(panel, box, x, radius) {
  const series = [...panel.points, ...(panel.line ?? [])];
  const values = [...series.map((point) => point.value), ...(panel.limit ? [panel.limit] : [])];
  const y = logScale(values, box.bottom, box.top, panel.text, 2);
  const place = ({ op, value }) => [x.at(op), y.at(value)];
  const groups = groupBy(panel.points, (point) => point.state).sort(
    (a, b) => SEVERITY_ORDER.indexOf(a[0].state) - SEVERITY_ORDER.indexOf(b[0].state),
  );
  const stems = groups.map((points) => {
    const strokes = points.map((point) => `M${place(point)}V${box.bottom}`);
    return radius > 2 && path(`stem ${lookOf(points[0].state).tone}`, strokes.join(""));
  });
  const isDense = radius <= 2;
  const radiusOf = (state) => Math.max(radius, { diamond: 4, dot: 0 }[lookOf(state).shape] ?? 2.2);
  return [
    label(0, box.top - 16, panel.title, "start", "title"),
    yAxis(box, y),
    stems,
    panel.limit && path("limit", `M${box.left},${y.at(panel.limit)}H${box.right}`),
    panel.line &&
      polyline(isDense ? "trace faint tone-ink" : "trace tone-ink", panel.line.map(place)),
    groups.map((points) => {
      const { state } = points[0];
      return marks(state, points.map(place), radiusOf(state));
    }),
  ];
}

// A chart of the ops in `names`, of which `stops` can be pointed at and chosen.
// `draw(x, box)` gives its content.
function opsChart({ title, height, left, names, stops, chosen, describe, draw }) {
  const hint = "Click to choose an op.";
  const readout = html("p", "readout", hint);
  let moveCursor = () => {};
  chosen.follow((op) => moveCursor(op));
  const picture = chart(title, height, (width) => {
    const box = { left, right: width - 8, top: 0, bottom: height - 38 };
    const x = linearScale(-0.5, names.length - 0.5, box.left, box.right, {
      isWhole: true,
      text: whole,
    });
    const thickness = clamp(x.at(1) - x.at(0), 4, 28);
    const cursor = path("cursor");
    const hover = path("hovered");
    const top = left ? PANEL_HEAD - 8 : 0;
    moveCursor = (op) => cursor.setAttribute("d", bar(x.at(op), thickness, top, box.bottom));
    moveCursor(chosen.get());
    const nearest = (event) => {
      const at = event.clientX - picture.getBoundingClientRect().left;
      return stops.reduce((a, b) => (Math.abs(x.at(b) - at) < Math.abs(x.at(a) - at) ? b : a));
    };
    const surface = svg("rect", {
      class: "pickable",
      width,
      height,
      fill: "transparent",
      onclick: (event) => chosen.set(nearest(event)),
      onpointermove(event) {
        hover.setAttribute("d", `M${x.at(nearest(event))},${top}V${box.bottom}`);
        fill(readout, describe(nearest(event)));
      },
      onpointerleave() {
        hover.removeAttribute("d");
        fill(readout, hint);
      },
    });
    const longest = largest(names.map((name) => name.length));
    if (x.at(1) - x.at(0) > 7.5 * (longest + 3))
      x.ticks = names.map((name, op) => [x.at(op), `${op} ${name}`]);
    return [cursor, draw(x, box), xAxis(box, x, "op, in execution order"), hover, surface];
  });
  return [picture, readout];
}

// `values` are [op, value, state], where a value may not be known.
function knownPoints(values) {
  return values
    .filter(([, value]) => isKnown(value))
    .map(([op, value, state]) => ({ op, value: Number(value), state }))
    .sort((a, b) => a.op - b.op);
}

function networkChart({ panels, names, chosen, describe }) {
  const shown = panels.filter((panel) => panel.points.length || panel.line?.length);
  if (!shown.length)
    return empty("No op's result could be compared, so there is no error to draw.");
  const stops = shown.flatMap((panel) => [...panel.points, ...(panel.line ?? [])].map((p) => p.op));
  const states = new Set(shown.flatMap((panel) => panel.points.map((point) => point.state)));
  const draw = (x, { left, right }) => {
    const radius = clamp((right - left) / new Set(stops).size / 2.5, 1.3, 4);
    let bottom = -6;
    return shown.map((panel) => {
      const top = bottom + PANEL_HEAD + (bottom > 0 ? 14 : 0);
      bottom = top + panel.height;
      return drawPanel(panel, { left, right, top, bottom }, x, radius);
    });
  };
  const height = shown.reduce((sum, panel) => sum + PANEL_HEAD + 14 + panel.height, 28);
  const title = shown.map((panel) => panel.title).join("; ");
  const [picture, readout] = opsChart({
    title,
    height,
    left: 56,
    names,
    stops,
    chosen,
    describe,
    draw,
  });
  const keys = legend([
    ["Local error:"],
    ...SEVERITY_ORDER.filter((state) => states.has(state)).map((state) => [mark(state), state]),
    shown.some((panel) => panel.line?.length) && [lineMark("trace tone-ink"), "accumulated error"],
    shown.some((panel) => panel.limit) && [lineMark("limit"), "the op's allowance"],
  ]);
  return [keys, picture, readout];
}
