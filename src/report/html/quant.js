// The page of `opblame quant`.

const QUANT_WORDS = {
  local: {
    expected: "float layer",
    actual: "quantised",
    about: "The float layer on this layer's own inputs, so nothing is inherited.",
  },
  accumulated: {
    expected: "float model",
    actual: "quantised",
    about: "Both models, each run from the inputs.",
  },
};

function noiseShare(sqnr) {
  return !isKnown(sqnr) ? null : sqnr >= EXACT_DB ? 0 : 10 ** (-sqnr / 20);
}

// The model's ops, each with the layer that it is part of.
function quantOps() {
  const { ops: names, tensors } = views.graph;
  const ops = names.map((op, index) => ({ index, op, tensor: tensors[index], state: "no layer" }));
  const faults = new Set(
    report.findings.filter((f) => f.severity === "fault").map((f) => f.op_index),
  );
  for (const layer of report.layers) {
    const sound = layer.local_sqnr_db >= EXACT_DB ? "exact" : "lossy";
    const state = faults.has(layer.op_index)
      ? "fault"
      : isKnown(layer.local_sqnr_db)
        ? sound
        : "unchecked";
    for (const index of layer.op_indices)
      if (!ops[index].layer || index === layer.op_index)
        Object.assign(ops[index], { layer, state });
  }
  for (const { op_index: index } of report.unaligned.quantized) ops[index].state = "unaligned";
  return ops;
}

function quantChart(ops, chosen) {
  const series = (key) =>
    knownPoints(
      report.layers.map((layer) => [
        layer.op_index,
        noiseShare(layer[key]),
        ops[layer.op_index].state,
      ]),
    );
  const panel = {
    title: "Noise as SQNR; higher on the chart is worse",
    height: 220,
    text: (share) => (share ? `${number(Math.round(-20 * Math.log10(share)) + 0)} dB` : "exact"),
    points: series("local_sqnr_db"),
    line: series("sqnr_db"),
  };
  const describe = (index) => {
    const { layer } = ops[index];
    return `${opTitle(ops[index])}: local ${decibels(layer.local_sqnr_db)}, accumulated ${decibels(layer.sqnr_db)}`;
  };
  return networkChart({ panels: [panel], names: views.graph.ops, chosen, describe });
}

function quantDetail(op, station, chosen) {
  const { layer } = op;
  return [
    html("div", "row", html("h3", null, opTitle(op)), badge(op.state)),
    findingRemarks(report.findings, op.index),
    layer &&
      figures(
        [
          ["Local SQNR", decibels(layer.local_sqnr_db)],
          ["Of its weights", decibels(layer.weights_sqnr_db)],
          ["Of its activations", decibels(layer.activations_sqnr_db)],
          ["Accumulated", decibels(layer.sqnr_db)],
          ["Clipped", percent(layer.clipped_fraction)],
        ],
        "compact",
      ),
    facts([
      ["Result", code(layer?.tensor ?? op.tensor)],
      [
        "In the float model",
        layer && [code(layer.float_tensor), soft(` aligned by ${layer.aligned_by}`)],
      ],
      ...neighbourFacts(op.index, chosen),
    ]),
    layer
      ? stationView(station, QUANT_WORDS)
      : empty("No layer of the float model has this op's result."),
  ];
}

function rankingSection(chosen) {
  const { ranking, trials } = report;
  const columns = [
    ["Layer", (rank) => opLink(chosen, rank.op_index, `${rank.op_index} ${rank.op}`)],
    ["Left in float", (rank) => gain(rank.gain_db), true],
    ["With a 16-bit result", (rank) => gain(rank.gain_16_bit_db), true],
    ["In float with all above", (rank) => gain(rank.joint_gain_db), true],
    ["Tensor", (rank) => code(rank.tensor)],
  ];
  return section(
    "Gains",
    "What would restore accuracy",
    ranking.length > 0 &&
      `The change of the scores' SQNR, measured by running the changed model: ${whole(trials.layers)} of ` +
        `${counted(trials.layers_with_loss, "layer")} with a loss, on ${counted(trials.samples, "sample")}.`,
    ranking.length ? card(null, table("Gains", columns, ranking)) : empty("No layer was tried."),
  );
}

function quantRunSection() {
  const name = ["Name", (port) => code(port.name)];
  const sqnr = ["SQNR", (port) => decibels(port.sqnr_db), true];
  const outputs = [
    name,
    sqnr,
    ["Largest difference", (port) => number(port.max_abs_diff), true],
    ["Flips", (port) => whole(port.top1_flips), true],
  ];
  const strays = report.unaligned.float;
  const strayColumns = [
    ["Op", (op) => `${op.op_index} ${op.op}`],
    ["Tensor", (op) => code(op.tensor)],
  ];
  return section(
    "Run",
    "What was run",
    [
      code(report.model),
      " against ",
      code(report.float_model),
      `, both in the oracle, on ${counted(report.samples, "sample")}.`,
    ],
    html(
      "div",
      "pair",
      card(
        "Inputs",
        table("Inputs", [name, sqnr, ["Source", (port) => port.source]], report.inputs),
      ),
      card("Outputs", table("Outputs", outputs, report.outputs)),
    ),
    strays.length > 0 &&
      card(
        "Ops of the float model that no layer shows",
        table("Unaligned ops", strayColumns, strays),
      ),
  );
}

function quantFlips() {
  const flips = report.flips.map((flip) => ({
    ...flip,
    answers: [
      ["Float", { class: flip.float, name: flip.float_name }],
      ["Quantised", { class: flip.quantized, name: flip.quantized_name }],
    ],
    truth: views.truths[flip.sample],
  }));
  return flipsSection(
    flips,
    report.outputs.reduce((sum, output) => sum + output.top1_flips, 0),
    isKnown(report.agreement)
      ? "No sample's prediction changes."
      : "No output is a list of scores for classes.",
  );
}

function quantPage() {
  const ops = quantOps();
  const stations = stationsByOp(views.tracks.target);
  const placed = report.findings.find(
    (finding) => isKnown(finding.op_index) && finding.severity !== "note",
  );
  const chosen = signal((placed ?? report.ranking[0] ?? report.layers[0])?.op_index ?? 0);
  const { accuracy } = report;
  return [
    hero({
      state: report.verdict,
      title: fileName(report.model),
      subject: `against ${fileName(report.float_model)}`,
      summary: sentence(report.summary),
      pairs: [
        ["SQNR of the outputs", decibels(report.sqnr_db)],
        ["SQNR of the scores", decibels(report.scores_sqnr_db)],
        isKnown(report.agreement) && ["Predictions that agree", percent(report.agreement)],
        accuracy && [
          "Accuracy",
          [percent(accuracy.quantized), soft(` from ${percent(accuracy.float)} in float`)],
        ],
        ["Samples", whole(report.samples)],
      ],
    }),
    findingsSection(
      report.findings,
      { link: (_, index, text) => opLink(chosen, index, text) },
      "No cause of loss stands out.",
    ),
    section(
      "Noise",
      "Noise along the network",
      "Local noise is what a layer adds by itself. Accumulated noise is against the float model's own run. Both cover all samples.",
      card(null, quantChart(ops, chosen)),
    ),
    section(
      "Ops",
      "Graph and tensors",
      `Choose an op with a click, or with the arrow keys.${leftOutText(views.tracks.target)}`,
      explorer({
        ops,
        sources: views.graph.sources,
        colourings: [["Status", (op) => op.state]],
        sought: "fault",
        chosen,
        detail: (op) => quantDetail(op, stations.get(op.layer?.op_index), chosen),
      }),
    ),
    rankingSection(chosen),
    quantFlips(),
    quantRunSection(),
  ];
}
