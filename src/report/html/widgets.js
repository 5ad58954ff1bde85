// The parts that every command's page is made of.

const SHAPES = {
  dot: (x, y, r) => SHAPES.circle(x, y, r * 0.65),
  circle: (x, y, r) => `M${x - r},${y}a${r},${r} 0 1 0 ${2 * r},0a${r},${r} 0 1 0 ${-2 * r},0`,
  ring: (x, y, r) => SHAPES.circle(x, y, r * 0.7),
  square: (x, y, r) => `M${x - r},${y - r}h${2 * r}v${2 * r}h${-2 * r}z`,
  box: (x, y, r) => SHAPES.square(x, y, r * 0.85),
  diamond: (x, y, r) =>
    `M${x},${y - 1.45 * r}L${x + 1.45 * r},${y}L${x},${y + 1.45 * r}L${x - 1.45 * r},${y}z`,
};

// One path for all `points` of a state keeps thousands of them quick.
function marks(state, points, radius) {
  const { tone, shape } = lookOf(state);
  const paint = shape === "ring" || shape === "box" ? "hollow" : "solid";
  const d = points.map(([x, y]) => SHAPES[shape](x, y, radius)).join("");
  return svg("path", { class: `${paint} ${tone}`, d });
}

function icon(width, content) {
  return svg("svg", { class: "mark", width, height: 10, "aria-hidden": "true" }, content);
}

function mark(state) {
  return icon(10, marks(state, [[5, 5]], 4));
}

function lineMark(classes) {
  return icon(20, svg("path", { class: classes, d: "M0,5h20" }));
}

function badge(state, text = state) {
  return html("span", `badge ${lookOf(state).tone}`, mark(state), text);
}

function legend(entries) {
  const shown = entries.filter(Boolean);
  return html(
    "div",
    "row legend",
    shown.map((entry) => html("span", null, entry)),
  );
}

function code(text) {
  return isShown(text) && html("code", { title: text.length > 40 && text }, text);
}

function soft(...text) {
  return html("span", "soft", text);
}

function button(text, onclick, classes = "") {
  return html("button", { type: "button", class: `button ${classes}`, onclick }, text);
}

function empty(text) {
  return html("p", "empty", text);
}

function remark(tone, ...text) {
  return html("p", `remark tone-${tone}`, text);
}

function card(title, ...content) {
  return html("div", "card stack", title && html("h3", null, title), content);
}

// Builds its content when it is first opened.
function fold(title, build) {
  const details = html("details", null, html("summary", null, title));
  details.addEventListener("toggle", () => details.append(html("div", "stack", build())), {
    once: true,
  });
  return details;
}

function knownPairs(pairs) {
  return pairs.filter((pair) => pair && isShown(pair[1]));
}

function facts(pairs) {
  const rows = knownPairs(pairs).map(([name, value]) => [
    html("dt", null, name),
    html("dd", null, value),
  ]);
  return rows.length > 0 && html("dl", "facts", rows);
}

function figures(pairs, classes = "") {
  const items = knownPairs(pairs).map(([name, value]) =>
    html("div", null, html("dt", null, name), html("dd", null, value)),
  );
  return items.length > 0 && html("dl", `figures ${classes}`, items);
}

function outOf(part, total) {
  return [whole(part), soft(` of ${whole(total)}`)];
}

// A column is [heading, the cell of a row], and then true if it holds numbers.
function table(label, columns, rows) {
  const shown = columns.filter(Boolean);
  const line = (tag, cellOf) =>
    html(
      "tr",
      null,
      shown.map((column) => html(tag, column[2] ? "number" : null, cellOf(column))),
    );
  const body = rows.map((row) => line("td", (column) => column[1](row) ?? NOT_KNOWN));
  return html(
    "div",
    { class: "scroller", tabindex: 0, role: "group", "aria-label": label },
    html(
      "table",
      null,
      html(
        "thead",
        null,
        line("th", ([name]) => name),
      ),
      html("tbody", null, body),
    ),
  );
}

let radioGroups = 0;

// Real radio buttons, so that arrow keys and screen readers work. An option is [value, content].
function choices(label, options, chosen, choose, classes = "choices") {
  const name = `choice-${radioGroups++}`;
  const items = options.map(([value, content]) => {
    const onchange = () => choose(value);
    const input = html("input", { type: "radio", name, class: "unseen", onchange });
    input.checked = value === chosen;
    return html("label", null, input, content);
  });
  return html("div", { class: classes, role: "radiogroup", "aria-label": label }, items);
}

// `name` is its short name in the bar at the top.
function section(name, title, lede, ...content) {
  return html(
    "section",
    { class: "stack", "data-name": name },
    html("h2", { tabindex: -1 }, title),
    lede && html("p", "lede", lede),
    content,
  );
}

function dataNotice() {
  const hasPlates = Object.values(views.tracks).some((track) =>
    track.stations.some((station) => station.plates),
  );
  const quotesValues = (report.findings ?? []).some((finding) => finding.error);
  if (!views.has_tensors) return "Written with --html-no-tensors: it holds no tensor data.";
  if (!hasPlates && !quotesValues && !Object.keys(views.samples).length) return null;
  return [
    "This file holds tensor data, from which the inputs may be recognised. ",
    code("--html-no-tensors"),
    " leaves that out.",
  ];
}

function hero({ state, verdict = state, title, subject, summary, pairs }) {
  const notice = dataNotice();
  document.title = `${verdict}: ${title} · opblame ${report.command}`;
  return html(
    "header",
    `card hero stack ${lookOf(state).tone}`,
    html("div", "row", badge(state, verdict), html("h1", null, title), subject && soft(subject)),
    summary && html("p", "summary", summary),
    figures(pairs),
    notice && html("p", { class: "small soft", id: "notice" }, notice),
  );
}
