// A diff's tables: what ran, a vendor's layers, and the other file's.

function alignmentTable({ layers }) {
  const columns = [
    ["Layer", (layer) => code(layer.layer)],
    ["Tensor", (layer) => code(layer.tensor)],
    ["Op", (layer) => whole(layer.op_index), true],
    ["Outcome", (layer) => [layer.outcome, layer.remark].filter(Boolean).join(": ")],
    ["Layout", (layer) => layer.layout],
  ];
  return table("The dump's layers", columns, layers);
}

function sideCard(role, title) {
  const side = report[role];
  const { nodes, delegated, partitions } = side.placement;
  const joined = (...parts) => parts.filter(Boolean).join(", ");
  return card(
    title,
    facts([
      ["Backend", code(side.backend)],
      ["Runtime", joined([side.runtime, side.version].filter(Boolean).join(" "), side.binding)],
      ["Device", joined(side.device, side.architecture, side.place)],
      ["Location", code(side.location)],
      [
        "Delegated",
        delegated > 0 &&
          joined(
            `${whole(delegated)} of ${counted(nodes, "node")}`,
            partitions && counted(partitions, "partition"),
          ),
      ],
      ["Rounds as", side.profile && code(`oracle:${side.profile}`)],
      [
        "Replayed",
        side.samples_replayed > 0 &&
          `the rules found give the outputs of ${whole(side.samples_reproduced)} of ${counted(side.samples_replayed, "sample")}`,
      ],
      ["Builds", side.builds > 0 && whole(side.builds)],
    ]),
    side.alignment && fold("How the dump was matched", () => alignmentTable(side.alignment)),
  );
}

function runSection() {
  const compared = (cell) => (output) => (output.compared ? cell(output) : null);
  const inputs = table(
    "Inputs",
    [
      ["Name", (input) => code(input.name)],
      ["Type", (input) => `${input.dtype} ${shapeText(input.shape)}`],
      ["Source", (input) => input.source],
    ],
    report.inputs,
  );
  const outputs = table(
    "Outputs",
    [
      ["Name", (output) => [code(output.name), !output.compared && soft(" not compared")]],
      ["Samples differing", compared((output) => whole(output.samples_differing)), true],
      ["Largest difference", compared((output) => number(output.max_abs_diff)), true],
      report.outputs.some((output) => output.samples_non_finite) && [
        "NaN or ∞",
        compared((output) => whole(output.samples_non_finite)),
        true,
      ],
      ["Flips", compared((output) => whole(output.top1_flips)), true],
    ],
    report.outputs,
  );
  return section(
    "Run",
    "What was run",
    [
      code(report.model),
      report.signature && [", signature ", code(report.signature)],
      `: ${report.coverage}.`,
    ],
    html("div", "pair", sideCard("target", "Target"), sideCard("ref", "Reference")),
    html("div", "pair", card("Inputs", inputs), card("Outputs", outputs)),
  );
}

function vendorCard(role, vendor, chosen) {
  const layers = table(
    "Layers",
    [
      ["Layer", (layer) => opLink(chosen, layer.op_index, `${layer.op_index} ${layer.op}`)],
      ["Status", (layer) => badge(layer.status)],
      ["Bits", (layer) => whole(layer.bits), true],
      ["Step", (layer) => number(layer.step), true],
      ["Error", (layer) => number(layer.error), true],
      ["Threshold", (layer) => number(layer.threshold), true],
      ["Used", (layer) => times(layer.allowance_used), true],
      ["Clipped", (layer) => percent(layer.clipped_fraction), true],
      ["Local SQNR", (layer) => decibels(layer.local_sqnr_db), true],
      ["SQNR", (layer) => decibels(layer.sqnr_db), true],
      ["Weights", (layer) => layer.weights],
    ],
    vendor.layers,
  );
  return card(
    views.labels[role],
    facts([["Would more bits help?", sentence(vendor.answer)]]),
    layers,
  );
}

function vendorSection(chosen) {
  return section(
    "Thresholds",
    "The vendor's quantisation, layer by layer",
    "Each layer has a threshold of its own, from its step and its weights. Within it the error is quantisation loss; beyond it, a defect. Errors are in real units.",
    Object.entries(report.vendor_quantization).map(([role, vendor]) =>
      vendorCard(role, vendor, chosen),
    ),
  );
}

function twinSection(chosen) {
  const opCell = ({ op_index: op }) =>
    isKnown(op) ? opLink(chosen, op, `${op} ${report.ops[op].op}`) : null;
  const columns = [
    ["Layer", (layer) => code(layer.name)],
    ["Kind", (layer) => layer.kind],
    ["Shape", (layer) => shapeText(layer.shape)],
    ["Status", (layer) => badge(layer.status)],
    ["The model's op", opCell],
  ];
  return section(
    "Other file",
    "The other file's layers",
    [
      code(report.twin.file),
      `, aligned by values on ${counted(report.twin.samples_judged, "sample")}.`,
    ],
    card(null, table("The other file's layers", columns, report.twin.layers)),
  );
}

function adviceCard() {
  const columns = [
    ["Side", (other) => views.labels[other.side]],
    ["Other kernels", (other) => other.selection ?? other.profile],
    ["Samples that would differ", (other) => outOf(other.samples_differing, other.samples), true],
  ];
  const pairs = [
    ["Evidence", sentence(report.evidence)],
    [
      "Next",
      views.advice.length > 0 && views.advice.map((line) => html("p", null, sentence(line))),
    ],
  ];
  const { alternatives } = report;
  return (
    (facts(pairs) || alternatives.length > 0) &&
    card(
      null,
      facts(pairs),
      alternatives.length > 0 &&
        fold("What the oracle predicts for other kernels", () =>
          table("Other kernels", columns, alternatives),
        ),
    )
  );
}
