// A plate's charts: the histogram, actual against expected, the error by plane, and vectors.

const CHART_HEIGHT = 200;

function chartBox(width, height = CHART_HEIGHT) {
  return { left: 58, right: width - 12, top: 10, bottom: height - 38 };
}

function titled(title, ...content) {
  return html("figure", null, html("h4", null, title), content);
}

function bar(x, width, from, to) {
  return `M${x - width / 2},${from}h${width}V${to}h${-width}z`;
}

function histogramChart({ histogram, difference }, unit, allowance) {
  const { width: binWidth, counts, is_whole: isWhole } = histogram;
  const middle = (counts.length - 1) / 2;
  const bins = counts.map((count, i) => [(i - middle) * binWidth, count]).filter((bin) => bin[1]);
  const showsAllowance = allowance > 0 && allowance < 20 * difference.largest;
  const reach = Math.max(difference.largest, showsAllowance ? allowance : 0, isWhole ? 2 : 0);
  const draw = (width) => {
    const box = chartBox(width);
    const x = linearScale(-reach - binWidth, reach + binWidth, box.left, box.right, { isWhole });
    const y = logScale([1, 10, ...bins.map((bin) => bin[1])], box.bottom - 8, box.top, rounded);
    const thickness = clamp(x.at(binWidth) - x.at(0) - 1, 1, 36);
    const bars = bins.map(([at, count]) => bar(x.at(at), thickness, box.bottom, y.at(count)));
    const limits = [-1, 1].map((side) => `M${x.at(side * allowance)},${box.top}V${box.bottom}`);
    return [
      yAxis(box, y),
      path("solid tone-fine", bars.join("")),
      showsAllowance && path("limit", limits.join("")),
      xAxis(box, x, `difference, in ${unit}`),
      yTitle(box, "values (log scale)"),
    ];
  };
  return titled(
    "Histogram of the difference",
    chart("Histogram of the differences", CHART_HEIGHT, draw),
    showsAllowance &&
      legend([[lineMark("limit"), `allowed at the worst: ±${number(allowance, 2)}`]]),
  );
}

function scatterChart({ scatter }, unit) {
  const bytes = bytesOf(scatter.points);
  const valueAt = ([low, high], cell) => low + ((high - low) * cell) / (scatter.grid - 1);
  const points = Array.from({ length: bytes.length / 3 }, (_, i) =>
    bytes.subarray(3 * i, 3 * i + 3),
  );
  const [across, up] = sharedSpans(scatter.expected, scatter.actual);
  const draw = (width) => {
    const box = chartBox(width);
    const x = linearScale(...across, box.left + 4, box.right);
    const y = linearScale(...up, box.bottom - 4, box.top, { spacing: 36 });
    const equal = [Math.max(across[0], up[0]), Math.min(across[1], up[1])];
    const clouds = groupBy(points, (point) => point[2]).map((cloud) => {
      const dots = cloud.map(([column, row]) =>
        SHAPES.circle(
          x.at(valueAt(scatter.expected, column)),
          y.at(valueAt(scatter.actual, row)),
          1.9,
        ),
      );
      const opacity = Math.min(1, (points.length < 200 ? 0.8 : 0.4) + 0.1 * cloud[0][2]);
      return svg("path", { class: "solid tone-fine", opacity, d: dots.join("") });
    });
    return [
      yAxis(box, y),
      clouds,
      equal[0] <= equal[1] &&
        polyline(
          "limit",
          equal.map((value) => [x.at(value), y.at(value)]),
        ),
      xAxis(box, x, `expected, in ${unit}`),
      yTitle(box, "actual"),
    ];
  };
  return titled(
    "Actual against expected",
    chart("Actual values against expected ones", CHART_HEIGHT, draw),
    legend([[lineMark("limit"), "equal"]]),
  );
}

function crosses(xs, y) {
  const strokes = xs.map((x) => `M${x - 3},${y - 3}l6,6m0,-6l-6,6`);
  return path("trace thin tone-bad", strokes.join(""));
}

// `values` has an entry for every `block` indices.
function barChart(title, values, block, across, up, height = CHART_HEIGHT, reach) {
  const [low, high] = reach ? [-reach, reach] : spanOf([0, ...values]);
  return chart(title, height, (width) => {
    const box = chartBox(width, height);
    const x = linearScale(-block / 2, (values.length - 0.5) * block, box.left, box.right, {
      isWhole: true,
    });
    const y = linearScale(low, high, box.bottom, box.top, { spacing: 30 });
    const thickness = clamp((x.at(block) - x.at(0)) * 0.75, 1, 28);
    const bars = values.map((value, i) =>
      Number.isFinite(value) && value ? bar(x.at(i * block), thickness, y.at(0), y.at(value)) : "",
    );
    const wild = values.flatMap((value, i) => (Number.isFinite(value) ? [] : [x.at(i * block)]));
    return [
      yAxis(box, y),
      path("solid tone-fine", bars.join("")),
      crosses(wild, box.top),
      xAxis(box, x, across),
      yTitle(box, up),
    ];
  });
}

function byPlaneChart(plate, unit) {
  const { worst, count, block } = plate.by_plane;
  const title = `Largest difference by ${planeNoun(plate)}`;
  return titled(
    title,
    barChart(title, decode(worst, count), block, planeNoun(plate), unit),
    worst.has_non_finite && legend([[icon(10, crosses([5], 5)), "NaN or infinity"]]),
  );
}

function vectorFigures(plate, layers, unit) {
  const block = plate.block[1];
  const lines = layers.filter((layer) => !layer.isError);
  const classesOf = ({ key }) => (key === "actual" ? "trace thin tone-bad" : "trace tone-ink");
  const draw = (width) => {
    const box = chartBox(width, 180);
    const count = lines[0].values.length;
    const x = linearScale(-block / 2, (count - 0.5) * block, box.left, box.right, {
      isWhole: true,
    });
    const span = spanOf(lines.flatMap((line) => line.values));
    const y = linearScale(...span, box.bottom - 4, box.top, { spacing: 30 });
    const traces = lines.map((line) => {
      const points = line.values.map((v, i) => Number.isFinite(v) && [x.at(i * block), y.at(v)]);
      const wild = points.flatMap((point, i) => (point ? [] : [x.at(i * block)]));
      const radius = line.key === "actual" ? 2 : 4;
      const dots = points.filter(Boolean).map((point) => SHAPES.circle(...point, radius));
      return [
        polyline(classesOf(line), points),
        count <= 64 && path(classesOf(line), dots.join("")),
        crosses(wild, box.top),
      ];
    });
    return [yAxis(box, y), traces, xAxis(box, x, "element"), yTitle(box, unit)];
  };
  const errors = plate.worst ? layers.slice(lines.length) : [];
  const reach = plate.difference?.largest;
  return [
    html(
      "figure",
      { "data-map": "actual" },
      legend(
        lines.map((line) => [
          lineMark(classesOf(line)),
          html("b", null, line.name[0]),
          line.name[1],
        ]),
      ),
      chart("The values, element by element", 180, draw),
    ),
    html(
      "div",
      "charts",
      errors.map(({ key, name, values }) =>
        titled(
          [
            name[0],
            " ",
            soft(name[1], values.every((value) => value === 0) && ": zero everywhere"),
          ],
          barChart(key, values, block, "element", unit, 150, reach),
        ),
      ),
    ),
  ];
}
