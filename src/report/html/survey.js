// The page of `opblame survey`.

function subjectKey({ device, architecture, system, place, model, model_sha256: hash }) {
  return JSON.stringify([device, architecture, system, place, model, hash]);
}

function deviceName({ device, place }) {
  return [device, place].filter(Boolean).join(" at ") || "Unnamed device";
}

function latencyScale(reach, width) {
  return linearScale(0, reach, 2, width - 14, { spacing: 70 });
}

// A backend that can't be picked has only an outline, however fast it is.
function latencyBar(row, reach) {
  const canBePicked = ["identical", "rounding", "unchecked"].includes(row.verdict);
  const paint = row.picked
    ? "solid tone-good"
    : canBePicked
      ? "solid muted tone-plain"
      : "hollow tone-plain";
  return chart(`Latency ${milliseconds(row.latency_ms)}`, 18, (width) => {
    const x = latencyScale(reach, width);
    const [low, high] = [row.low_ms, row.high_ms].map(x.at);
    return [
      path(paint, `M${x.at(0)},3H${x.at(row.latency_ms)}v12H${x.at(0)}z`),
      isKnown(row.low_ms) && path("trace thin tone-ink", `M${low},5v8m0,-4H${high}m0,-4v8`),
    ];
  });
}

function resultRow(row, reach) {
  const cell = (name, value) => html("span", "number", html("span", "what", name), value);
  const notes = [
    row.close_to_pick && "About as fast as the pick.",
    row.samples_flipped > 0 &&
      !row.note?.includes("flip") &&
      `${whole(row.samples_flipped)} of ${counted(row.samples, "prediction")} flip.`,
    sentence(row.note),
  ].filter(Boolean);
  return html(
    "div",
    `result ${row.picked ? "picked" : ""}`,
    html(
      "span",
      null,
      code(row.backend),
      row.picked && html("span", "toned tone-good small", " ✓ pick"),
    ),
    html("span", null, badge(row.verdict)),
    isKnown(row.latency_ms) ? latencyBar(row, reach) : soft("not timed"),
    cell("Latency", html("b", null, milliseconds(row.latency_ms))),
    cell("Start-up", milliseconds(row.startup_ms)),
    cell(
      "Delegated",
      isKnown(row.delegated) && row.nodes ? outOf(row.delegated, row.nodes) : NOT_KNOWN,
    ),
    notes.length > 0 && html("span", "note", notes.join(" ")),
  );
}

function subjectCard(rows) {
  const [first] = rows;
  const reach =
    largest(
      rows.map((row) => Math.max(row.latency_ms, row.high_ms)),
      0,
    ) || 1;
  const axis = chart("Latency in milliseconds", 22, (width) =>
    latencyScale(reach, width).ticks.map(([x, text], i, ticks) => [
      label(x, 13, i === ticks.length - 1 ? `${text} ms` : text),
      path("axis", `M${x},17v5`),
    ]),
  );
  const head = html(
    "div",
    "result head",
    html("span", null, "Backend"),
    html("span", null, "Verdict"),
    axis,
    ["Latency", "Start-up", "Delegated"].map((name) => html("span", "number", name)),
  );
  const time = (name, key) => [name, (row) => milliseconds(row[key]), true];
  const columns = [
    ["Backend", (row) => code(row.source ?? row.backend)],
    ["Version", (row) => row.version],
    time("First run", "first_ms"),
    time("Warm-up", "warmup_ms"),
    time("Least", "min_ms"),
    time("Median", "median_ms"),
    time("Mean", "mean_ms"),
    time("Most", "max_ms"),
    ["Runs", (row) => whole(row.timed_runs), true],
    ["Partitions", (row) => whole(row.partitions), true],
  ];
  const machine = [first.architecture, first.system].filter(Boolean).join(", ");
  return card(
    null,
    html(
      "div",
      "row",
      html("h3", null, fileName(first.model ?? "Unnamed model")),
      soft(`on ${deviceName(first)}`, machine && ` (${machine})`),
    ),
    html(
      "div",
      "stack results",
      head,
      rows.map((row) => resultRow(row, reach)),
    ),
    fold("All times", () => table("All times", columns, rows)),
  );
}

function surveyHero() {
  const { picks, results } = report;
  const made = picks.filter((pick) => pick.backend);
  const isChecked = report.correctness === "checked";
  const distinct = (keyOf) => new Set(picks.map(keyOf)).size;
  const models = distinct((pick) => pick.model);
  const devices = distinct(deviceName);
  const best = isChecked ? "fastest correct backend" : "fastest backend";
  const isComplete =
    made.length === picks.length && !results.some((row) => row.verdict === "error");
  let summary = `${whole(made.length)} of ${whole(picks.length)} pairs of a model and a device have a pick: the ${best}.`;
  if (picks.length === 1)
    summary = made.length
      ? `The ${best} is ${made[0].backend}, at ${milliseconds(made[0].latency_ms)}.`
      : "No backend can be picked.";
  const count = (verdict) => whole(results.filter((row) => row.verdict === verdict).length);
  return hero({
    state: !isComplete ? "fault" : isChecked ? "picked" : "unchecked",
    verdict: !made.length
      ? "no pick"
      : !isComplete
        ? "incomplete"
        : isChecked
          ? "picked"
          : "picked, unchecked",
    title: models === 1 && picks[0].model ? fileName(picks[0].model) : counted(models, "model"),
    subject: `on ${devices === 1 ? deviceName(picks[0]) : counted(devices, "device")}`,
    summary: isChecked
      ? summary
      : `${summary} Logs have no outputs, so correctness was not checked: run opblame diff on each pick.`,
    pairs: [
      ["Picks", outOf(made.length, picks.length)],
      ["Backends tried", whole(results.length)],
      isChecked && ["Faults", count("fault")],
      ["Fallbacks", count("fallback")],
    ],
  });
}

function surveyPage() {
  const columns = [
    ["Device", deviceName],
    ["Model", (pick) => (pick.model ? code(fileName(pick.model)) : null)],
    ["Pick", (pick) => (pick.backend ? code(pick.backend) : badge("fault", "none"))],
    ["Verdict", (pick) => pick.verdict && badge(pick.verdict)],
    ["Latency", (pick) => milliseconds(pick.latency_ms), true],
    ["About as fast", (pick) => pick.close.join(", ") || null],
  ];
  const measure =
    report.source === "logs"
      ? "A bar is the mean time of a run, and its whisker one standard deviation either way."
      : "A bar is the median time of a run, and its whisker the middle half of the runs.";
  return [
    surveyHero(),
    report.picks.length > 1 &&
      section("Picks", "Picks", null, card(null, table("Picks", columns, report.picks))),
    section(
      "Backends",
      "Every backend",
      `${measure} Shorter is faster. A hollow bar is ruled out by its verdict.`,
      firstOf(groupBy(report.results, subjectKey), 24, "pairs", subjectCard),
    ),
    report.skipped.length > 0 &&
      section(
        "Skipped",
        "Files without a run",
        null,
        card(
          null,
          report.skipped.map((name) => html("p", null, code(name))),
        ),
      ),
  ];
}
