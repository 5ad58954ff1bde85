// The page of `opblame diff`.

// A track compares one side, or the other file, with what is expected of it.
function trackWords(name) {
  if (name === "twin") {
    const [expected, actual] = [report.model, report.twin.file].map(fileName);
    return {
      title: `${actual} against the model`,
      local: {
        expected,
        actual,
        about: "The model's op, on the other file's own values where the two have parted before.",
      },
      accumulated: { expected, actual, about: "Both files, each run from the inputs." },
    };
  }
  const actual = views.labels[name];
  const other = report.twin ? "oracle" : views.labels[name === "ref" ? "target" : "ref"];
  const manner = other === "oracle" ? "" : ` and rounded as on ${other}, as far as that is known`;
  const about = `Recomputed from the op's own inputs on ${actual}${manner}, so nothing is inherited.`;
  return {
    title: `${actual} against ${other}`,
    local: { expected: "oracle", actual, about },
    accumulated: {
      expected: other,
      actual,
      about: "Both sides, each run from the model's inputs.",
    },
  };
}

const EXCUSE = "wrong only while tensors are exposed, and that run is the one drawn here";

function stateOnTrack(name, index) {
  return name === "twin" ? report.twin.ops[index].status : report.ops[index].status;
}

// A wrong shape is infinitely past any allowance, as is any error of an op that must be exact.
function allowanceUsed(op, name, station) {
  if (station?.op === op.index && isKnown(station.used)) return station.used;
  if (op.status === "fault" && station && !isKnown(station.local)) return Infinity;
  return op[name] ? (op[name].allowance_used ?? (op.status === "fault" ? Infinity : null)) : null;
}

function diffChart(name, stations, chosen) {
  const track = views.tracks[name];
  const all = track?.stations ?? [];
  const series = (valueOf) =>
    knownPoints(all.map((at) => [at.op, valueOf(at), stateOnTrack(name, at.op)]));
  const used = (station) => allowanceUsed(report.ops[station.op], name, station);
  const panels = [
    {
      title: "Error, as a share of the signal (RMS)",
      height: 170,
      text: percent,
      points: series((station) => station.local),
      line: series((station) => station.accumulated),
    },
    {
      title: "Worst local error ÷ its allowance",
      height: 100,
      text: times,
      points: series(used),
      limit: 1,
    },
  ];
  const describe = (index) => {
    const station = stations.get(index);
    return (
      `${opTitle(report.ops[index])}, ${stateOnTrack(name, index)}: local ${percent(station.local)}, ` +
      `accumulated ${percent(station.accumulated)}, allowance used ${times(used(station))}`
    );
  };
  const excused = all.filter((station) => station.is_excused).map((station) => station.op);
  const isRuled = panels[1].points.some(
    ({ op, value, state }) => value > 1 && state !== "fault" && !excused.includes(op),
  );
  const notes = [
    all.length > 0 && ["Errors are those of the sample ", code(track.sample), ". "],
    all.some((station) => station.used) &&
      "A fault's local error is that of its own worst sample. ",
    panels[1].points.length > 0 &&
      "The lower panel covers every judged sample, and 0 there is the exact result, rounded to nearest. ",
    excused.length > 0 && `Not faults: op ${excused.join(", op ")}, ${EXCUSE}. `,
    isRuled && "An op past its allowance is sound if a known rounding rule gives its very bytes. ",
    all.some((station) => station.is_hidden && station.local !== 0) &&
      "Some of these ops run fused only while no tensor is exposed, so the accumulated error has their share only at the outputs.",
  ];
  return [
    networkChart({ panels, names: views.graph.ops, chosen, describe }),
    html("p", "small soft", notes),
  ];
}

function diffDetail(op, name, station, chosen) {
  const judged = op[name];
  const isOwn = station?.op === op.index;
  const unit = station?.is_in_steps ? " steps" : "";
  const twin = report.twin?.ops[op.index];
  const ruleOf = (role) =>
    op[role]?.rule && [code(op[role].rule), soft(` on ${views.labels[role]}`)];
  const rules = [ruleOf("target"), ruleOf("ref")].filter(Boolean);
  return [
    html(
      "div",
      "row",
      html("h3", null, opTitle(op)),
      badge(op.status),
      judged?.where && badge(judged.where, stateWord(judged.where)),
    ),
    findingRemarks(report.findings, op.index),
    station?.is_excused && remark("doubt", `This op is ${EXCUSE}.`),
    figures(
      [
        station && ["Local error", percent(station.local)],
        station && ["Accumulated", percent(station.accumulated)],
        judged && [
          "Furthest from exact",
          isKnown(judged.max_error) ? number(judged.max_error) + unit : "∞",
        ],
        judged && ["Allowance used", times(allowanceUsed(op, name, station))],
      ],
      "compact",
    ),
    facts([
      ["Result", [code(op.tensor), isOwn && !station.tensor && soft(` (${station.dtype})`)]],
      ["Rounding", rules.length > 0 && [rules[0], rules[1] && [soft(", "), rules[1]]]],
      ["Other file", twin && [badge(twin.status), " ", code(twin.layer)]],
      ["In the file", isKnown(op.file_index) && `op ${op.file_index}`],
      ...neighbourFacts(op.index, chosen),
      station?.ops.length > 1 && [
        "Judged with",
        [
          counted(station.ops.length - 1, "other op"),
          "; the figures and pictures are of their result, ",
          code(station.tensor ?? report.ops[station.op].tensor),
        ],
      ],
    ]),
    stationView(station, trackWords(name)),
  ];
}

function trackOf(finding) {
  const name = finding?.twin_layer ? "twin" : finding?.side;
  return name in views.tracks
    ? name
    : "twin" in views.tracks && !finding?.error
      ? "twin"
      : "target";
}

// The first fault, or else the op with the most error of its own.
function firstChoice(fault, name) {
  if (fault) return fault.op_index;
  const stations = views.tracks[name]?.stations ?? [];
  const score = (station) =>
    stateOnTrack(name, station.op) === "exact" ? 0 : Number(station.local);
  const best = stations.reduce((a, b) => (score(b) > score(a) ? b : a), stations[0]);
  return report.ops.find((op) => op.status === "unchecked")?.index ?? best?.op ?? 0;
}

function diffFlips(link) {
  const leadText = (flip) => {
    const { lead } = flip.ref;
    if (!isKnown(lead)) return null;
    return `On ${views.labels.ref} the two ${lead ? `scores are ${number(lead)} apart` : "scores tie"}.`;
  };
  const flips = report.flips.map((flip) => ({
    ...flip,
    answers: [
      ["Reference", flip.ref],
      ["Target", flip.target],
    ],
    note: leadText(flip),
  }));
  const pushers = report.findings
    .filter((finding) => finding.effect?.push > 0)
    .sort((a, b) => b.effect.push - a.effect.push)
    .slice(0, 5)
    .map((finding) => link(finding, finding.op_index, `${finding.op_index} ${finding.op}`));
  const isCompared = report.outputs.some((output) => output.compared);
  return flipsSection(
    flips,
    report.samples_flipped,
    isCompared ? "No sample's prediction changes." : "No output was compared.",
    pushers.length > 0 && html("p", "row small", soft("Pushed most by"), pushers),
  );
}

function diffHero() {
  const count = (status) => report.ops.filter((op) => op.status === status).length;
  const isCompared = report.outputs.some((output) => output.compared);
  return hero({
    state: report.verdict,
    title: fileName(report.model),
    subject: `on ${views.labels.target}, against ${report.twin ? fileName(report.twin.file) : views.labels.ref}`,
    summary: sentence(report.summary),
    pairs: [
      ["Faulty ops", outOf(count("fault"), report.ops.length)],
      ["Ops that only round", whole(count("rounding"))],
      count("unchecked") > 0 && ["Unchecked ops", whole(count("unchecked"))],
      isCompared && ["Samples that differ", outOf(report.samples_differing, report.samples)],
      isCompared && ["Predictions that flip", outOf(report.samples_flipped, report.samples)],
      ["Samples judged op by op", whole(report.samples_judged)],
    ],
  });
}

function diffPage() {
  const isOnOp = (index) => index < report.ops.length;
  const fault = report.findings.find(
    (f) => f.severity === "fault" && isKnown(f.op_index) && isOnOp(f.op_index),
  );
  const track = signal(trackOf(fault));
  const chosen = signal(firstChoice(fault, track.get()));
  const names = Object.keys(views.tracks);
  const [network, picker] = [html("div", "stack"), html("div")];
  let stations;
  track.follow((name) => {
    stations = stationsByOp(views.tracks[name]);
    fill(network, diffChart(name, stations, chosen));
    chosen.set(chosen.get());
  });
  const showPicker = () =>
    fill(
      picker,
      choices(
        "Comparison",
        names.map((name) => [name, trackWords(name).title]),
        track.get(),
        track.set,
      ),
    );
  const link = (finding, index, text) => {
    if (!isOnOp(index)) return text;
    const chip = opLink(chosen, index, text);
    chip.addEventListener("click", () => {
      track.set(trackOf(finding));
      showPicker();
    });
    return chip;
  };
  const side = (finding) =>
    finding.severity === "fault" &&
    (finding.twin_layer ? `against ${finding.twin_layer}` : `on ${views.labels[finding.side]}`);
  const placed = ["target", "ref"].find((role) => report.ops.some((op) => op[role]?.where));
  const colourings = [
    ["Status", (op) => op.status],
    placed && ["Placement", (op) => op[placed]?.where ?? "unknown"],
    report.twin && ["Other file", (op) => report.twin.ops[op.index].status],
  ];
  return [
    diffHero(),
    findingsSection(report.findings, { link, side }, "Nothing to report.", adviceCard()),
    section(
      "Error",
      "Error along the network",
      "Local error is what an op adds by itself, from its own inputs. Accumulated error includes all that it inherits.",
      card(null, names.length > 1 && showPicker(), network),
    ),
    section(
      "Ops",
      "Graph and tensors",
      `Choose an op with a click, or with the arrow keys.${leftOutText(views.tracks[track.get()])}`,
      explorer({
        ops: report.ops,
        sources: views.graph.sources,
        colourings: colourings.filter(Boolean),
        sought: ["fault", "unchecked", "rounding"].find((status) =>
          report.ops.some((op) => op.status === status),
        ),
        chosen,
        detail: (op) => diffDetail(op, track.get(), stations.get(op.index), chosen),
      }),
    ),
    report.vendor_quantization && vendorSection(chosen),
    report.twin && twinSection(chosen),
    diffFlips(link),
    runSection(),
  ];
}
