// Scales, axes, and charts that are drawn anew at each width, so that their text keeps its size.

const MOST_DECADES = 12;

function chart(label, height, draw) {
  const holder = html("div", { class: "chart", role: "img", "aria-label": label });
  holder.style.height = `${height}px`;
  const observer = new ResizeObserver(() => {
    const width = holder.clientWidth;
    if (!holder.isConnected) observer.disconnect();
    else if (width) fill(holder, svg("svg", { width, height }, draw(width)));
  });
  observer.observe(holder);
  return holder;
}

// A scale maps values to pixels from `start` to `end`, and has ticks as [pixel, text].
function linearScale(low, high, start, end, { spacing = 56, isWhole, text = number } = {}) {
  if (!(high > low)) {
    const margin = isWhole ? 1 : Math.abs(low) / 8 || 1;
    [low, high] = [low - margin, high + margin];
  }
  const at = (value) => start + ((value - low) / (high - low)) * (end - start);
  const rough = (high - low) / Math.max(2, Math.abs(end - start) / spacing);
  const decade = 10 ** Math.floor(Math.log10(rough));
  // An axis needs two ticks to show its scale, even if they then stand close.
  const steps = [1, 2, 5, 10]
    .map((factor) => factor * decade)
    .filter((size) => 2 * size <= high - low);
  const round = steps.find((size) => size >= rough) ?? steps.at(-1) ?? rough;
  const step = isWhole ? Math.max(round, 1) : round;
  const digits = clamp(Math.ceil(Math.log10(Math.max(-low, high) / step)) + 1, 1, 12) || 3;
  const ticks = [];
  // Adding 0 turns -0 into 0.
  for (let i = Math.ceil(low / step) + 0; i * step <= high && ticks.length < 50; i++)
    ticks.push([at(i * step), text(i * step, digits)]);
  return { at, ticks };
}

// Zero and infinity get rows of their own, a little apart from the decades.
function logScale(values, start, end, text, fewestDecades = 1) {
  const ordinary = values.filter((value) => value > 0 && value < Infinity);
  const high = Math.ceil(Math.log10(largest(ordinary, 0) || 1));
  const lowest = Math.floor(Math.log10(smallest(ordinary, 10 ** high)));
  const low = clamp(lowest, high - MOST_DECADES, high - fewestDecades);
  const ticks = [];
  let [first, last] = [start, end];
  if (values.includes(0)) {
    ticks.push([start, text(0)]);
    first -= 20;
  }
  if (values.includes(Infinity)) {
    ticks.push([end, "∞"]);
    last += 20;
  }
  const at = (value) => {
    if (value === 0 || value === Infinity) return value ? end : start;
    return first + ((Math.max(Math.log10(value), low) - low) / (high - low)) * (last - first);
  };
  const stride = Math.ceil(((high - low) * 20) / (first - last));
  for (let decade = Math.floor(high / stride) * stride; decade >= low; decade -= stride)
    ticks.push([at(10 ** decade), text(10 ** decade)]);
  return { at, ticks };
}

function label(x, y, text, anchor = "middle", classes) {
  return svg("text", { x, y, "text-anchor": anchor, class: classes }, text);
}

function path(classes, d) {
  return svg("path", { class: classes, d });
}

// A value that is not known breaks the line.
function polyline(classes, points) {
  const moves = points.map((point, i) => point && `${points[i - 1] ? "L" : "M"}${point}`);
  return path(classes, moves.filter(Boolean).join(""));
}

function yAxis(box, scale) {
  return scale.ticks.map(([y, text]) => [
    path("grid", `M${box.left},${Math.round(y) + 0.5}H${box.right}`),
    label(box.left - 7, y + 4, text, "end"),
  ]);
}

function xAxis(box, scale, title) {
  return [
    path("axis", `M${box.left},${box.bottom + 0.5}H${box.right}`),
    scale.ticks.map(([x, text]) => [
      path("axis", `M${x},${box.bottom}v4`),
      label(x, box.bottom + 17, text),
    ]),
    title && label((box.left + box.right) / 2, box.bottom + 33, title),
  ];
}

function yTitle(box, title) {
  const transform = `translate(10,${(box.top + box.bottom) / 2}) rotate(-90)`;
  return svg("text", { transform, "text-anchor": "middle" }, title);
}
