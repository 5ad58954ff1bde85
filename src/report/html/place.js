// The page of `opblame place`.

const SOURCE_WORDS = {
  live: "the live backend",
  log: "the log",
  rules: "static rules",
  probes: "cut models",
};

// A log's run may be of another model than the one given.
function fitsGraph(run) {
  const names = views.graph?.ops;
  return (
    names?.length === run.ops.length &&
    run.ops.every((op, at) => op.index === at && op.op === names[at])
  );
}

function placementStrip(ops, chosen) {
  const draw = (x, box) => {
    const gap = x.at(1) - x.at(0) > 5 ? 1 : 0;
    return groupBy(ops.keys(), (at) => ops[at].where).map((places) => {
      const { where } = ops[places[0]];
      // Each place has a row of its own, so that colour is not all that tells them apart.
      const top = { delegate: 6, cpu: 30 }[where] ?? 18;
      const thickness = Math.max(x.at(1) - x.at(0) - gap, 1);
      const bars = places.map((at) => bar(x.at(at), thickness, top, top + 20));
      return path(`solid ${lookOf(where).tone}`, bars.join(""));
    });
  };
  const [picture, readout] = opsChart({
    title: "Where each op runs",
    height: 94,
    left: 0,
    names: ops.map((op) => op.op),
    stops: [...ops.keys()],
    chosen,
    describe: (at) => `${opTitle(ops[at])}: ${stateWord(ops[at].where)}`,
    draw,
  });
  const rows = {
    delegate: "on the delegate (upper row)",
    cpu: "on the CPU (lower row)",
    unknown: "not known",
  };
  const places = Object.keys(rows).filter((where) => ops.some((op) => op.where === where));
  return [legend(places.map((where) => [mark(where), rows[where]])), picture, readout];
}

function opTypesTable(ops) {
  const count = (alike, where) => alike.filter((op) => op.where === where).length;
  const types = groupBy(ops, (op) => op.op).sort(
    (a, b) => count(b, "cpu") - count(a, "cpu") || b.length - a.length,
  );
  const column = (name, where) => [name, (alike) => whole(count(alike, where)), true];
  return table(
    "Ops by type",
    [
      ["Type", (alike) => alike[0].op],
      column("Delegate", "delegate"),
      column("CPU", "cpu"),
      count(ops, "unknown") > 0 && column("Not known", "unknown"),
      ["Why not", (alike) => [...new Set(alike.map((op) => op.cause).filter(Boolean))].join(", ")],
    ],
    types,
  );
}

function placeDetail(op, hasGraph, chosen) {
  return [
    html("div", "row", html("h3", null, opTitle(op)), badge(op.where, stateWord(op.where))),
    op.reason &&
      remark("doubt", op.cause && html("b", null, `${op.cause}, ${op.confidence}: `), op.reason),
    facts([
      ["Next", sentence(op.remedy)],
      ["Known from", SOURCE_WORDS[op.source]],
      ["Partition", isKnown(op.partition) && String(op.partition)],
      ["Result", code(op.tensor)],
      ...(hasGraph ? neighbourFacts(op.index, chosen) : []),
    ]),
  ];
}

function runSections(run) {
  const hasGraph = fitsGraph(run);
  const ops = run.ops.map((op) => ({
    ...op,
    tensor: hasGraph ? views.graph.tensors[op.index] : null,
  }));
  const places = new Map(ops.map((op, at) => [op.index, at]));
  const chosen = signal(
    Math.max(
      0,
      ops.findIndex((op) => op.where === "cpu"),
    ),
  );
  const link = (finding, index, text) =>
    !isKnown(finding.graph) && places.has(index)
      ? opLink(chosen, places.get(index), text)
      : html("span", null, text);
  const all = [...ops, ...run.called_ops];
  const called =
    run.called_ops.length > 0 &&
    `The table also counts the ${counted(run.called_ops.length, "op")} of graphs that the model calls.`;
  return [
    findingsSection(run.findings, { link }, "Nothing to report."),
    section(
      "Placement",
      "What runs where",
      called,
      ops.length
        ? [card(null, placementStrip(ops, chosen)), card("By type", opTypesTable(all))]
        : empty(
            "Nothing names the single ops. Give place the model as well, or a log with a profile.",
          ),
    ),
    ops.length > 0 &&
      section(
        "Ops",
        "Graph",
        "Choose an op with a click, or with the arrow keys.",
        explorer({
          ops,
          sources: hasGraph ? views.graph.sources : null,
          colourings: [["Placement", (op) => op.where]],
          sought: "cpu",
          chosen,
          detail: (op) => placeDetail(op, hasGraph, chosen),
        }),
      ),
  ];
}

function placementPairs(run) {
  const { nodes, delegated, partitions } = run.placement;
  return [
    ["Nodes delegated", isKnown(nodes) ? outOf(delegated, nodes) : whole(delegated)],
    ["Partitions", whole(partitions)],
    isKnown(run.mean_ms) && ["Mean latency", milliseconds(run.mean_ms)],
    [
      "Known from",
      run.sources.length > 0 && soft(run.sources.map((source) => SOURCE_WORDS[source]).join(", ")),
    ],
  ];
}

function runsSection(choose) {
  const columns = [
    ["Run", (run) => button(`line ${run.line}`, () => choose(run), "chip")],
    ["Verdict", (run) => badge(run.verdict)],
    ["Backend", (run) => run.backend],
    ["Device", (run) => run.device],
    ["Model", (run) => (run.model ? code(fileName(run.model)) : null)],
    ["Delegated", ({ placement }) => outOf(placement.delegated, placement.nodes), true],
    ["Start-up", (run) => milliseconds(run.startup_ms), true],
    ["Mean latency", (run) => milliseconds(run.mean_ms), true],
  ];
  return section(
    "Runs",
    "Runs in the log",
    "Choose a run to see it below.",
    card(null, table("Runs", columns, report.runs)),
  );
}

function placePage() {
  const runs = report.runs ?? [report];
  const worst = runs.find((run) => run.verdict === report.verdict) ?? runs[0];
  const head = hero({
    state: report.verdict,
    title: worst.model ? fileName(worst.model) : "A log",
    subject:
      runs.length > 1
        ? `the worst of ${counted(runs.length, "run")}`
        : worst.backend && `on ${worst.backend}`,
    summary: sentence(worst.summary),
    pairs: placementPairs(worst),
  });
  if (runs.length === 1) return [head, runSections(worst)];
  const holder = html("div", "stack runs");
  const choose = (run) => {
    const title = html(
      "div",
      "row",
      badge(run.verdict),
      html("h3", null, `The run at line ${run.line}`),
    );
    fill(holder, card(null, title, html("p", null, sentence(run.summary))), runSections(run));
  };
  choose(worst);
  return [head, runsSection(choose), holder];
}
