// Findings: a card for each fault, and one for each cause of rounding.

const MOST_FAULT_CARDS = 5;
const MOST_NOTES = 6;
const MOST_CHIPS = 14;
const MOST_STORIES = 4;

function opsOf(finding) {
  return finding.op_indices ?? (isKnown(finding.op_index) ? [finding.op_index] : []);
}

// The first few of many, with the rest behind a fold.
function firstOf(items, most, noun, build) {
  const rest = items.slice(most);
  if (rest.length < 2) return items.map(build);
  return [
    items.slice(0, most).map(build),
    fold(`${whole(rest.length)} more ${noun}`, () => rest.map(build)),
  ];
}

function chips(items, chipOf) {
  const row = html("span", "row", items.slice(0, MOST_CHIPS).map(chipOf));
  const showAll = () => fill(row, items.map(chipOf)).children[MOST_CHIPS].focus();
  if (items.length > MOST_CHIPS)
    row.append(button(`+ ${whole(items.length - MOST_CHIPS)} more`, showAll, "chip"));
  return row;
}

function causeFold(cause) {
  const words = Object.hasOwn(views.causes, cause) && views.causes[cause];
  return (
    words &&
    fold(`About ${cause}`, () =>
      facts([
        ["What happens", words.what],
        ["How it is proven", words.proof],
      ]),
    )
  );
}

function effectText({ effect }) {
  return (
    effect &&
    `It changes the outputs on ${whole(effect.samples_changed)} of ` +
      `${counted(effect.samples_tried, "sample")} tried, and the prediction on ${whole(effect.top1_flips)}.`
  );
}

// A fault's message is what happens, and then where and how much.
function messageParts({ severity, message }) {
  const cut =
    severity === "fault" ? /\. (?=Wrong beyond rounding|From the same layer)/.exec(message) : null;
  return cut ? [message.slice(0, cut.index), message.slice(cut.index + 2)] : [message];
}

function findingHead(finding, ...rest) {
  const { severity, cause, confidence } = finding;
  const sureness =
    confidence !== "unknown" && cause && html("span", "badge tone-plain", confidence);
  return html("div", "row", badge(severity), cause && html("h3", null, cause), sureness, rest);
}

function remedyOf(finding) {
  return finding.remedy !== "nothing needs doing" && sentence(finding.remedy);
}

// `context.link(finding, index, text)` leads to an op; `context.side(finding)` says whose it is.
function findingCard(finding, context) {
  const link = (index) => context.link(finding, index, String(index));
  const ops = opsOf(finding);
  const [gist, extent] = messageParts(finding);
  return html(
    "article",
    `card finding stack ${lookOf(finding.severity).tone}`,
    findingHead(
      finding,
      ops.length > 0 && [
        soft("in"),
        context.link(finding, finding.op_index, `op ${finding.op_index} · ${finding.op}`),
      ],
      context.side && soft(context.side(finding)),
    ),
    html("p", "prose", sentence(gist)),
    facts([
      ["Tensor", code(finding.tensor)],
      ["Extent", sentence(extent)],
      ["Ops", ops.length > 1 && chips(ops, link)],
      ["Needs op", isKnown(finding.trigger_op_index) && link(finding.trigger_op_index)],
      ["Also fits", finding.also_fits.join(", ")],
      ["Effect", effectText(finding)],
      ["Lowest level", code(finding.lowest_level)],
      ["Cured by", code(finding.cure)],
      ["Next", remedyOf(finding)],
    ]),
    finding.log && fold("The runtime's last words", () => html("pre", null, finding.log)),
    causeFold(finding.cause),
  );
}

function roundingCard(group, context) {
  const [first] = group;
  const story = (alike) => {
    const placed = alike.filter((finding) => isKnown(finding.op_index));
    const chip = (finding) =>
      context.link(finding, finding.op_index, `${finding.op_index} ${finding.op}`);
    return [
      html("p", "prose", sentence(alike[0].message)),
      placed.length > 0 && chips(placed, chip),
    ];
  };
  const ops = new Set(group.map((finding) => finding.op_index).filter(isKnown));
  return html(
    "article",
    "card finding stack tone-fine",
    findingHead(first, ops.size > 0 && soft(`in ${counted(ops.size, "op")}`)),
    firstOf(
      groupBy(group, (finding) => finding.message),
      MOST_STORIES,
      "of this kind",
      story,
    ),
    !views.advice?.length && facts([["Next", remedyOf(first)]]),
    causeFold(first.cause),
  );
}

function findingsSection(findings, context, none, ...closing) {
  const of = (severity) => findings.filter((finding) => finding.severity === severity);
  const single = (finding) => findingCard(finding, context);
  const kinds = groupBy(of("rounding"), ({ cause, confidence }) => `${cause} ${confidence}`);
  const rounding = () => kinds.map((group) => roundingCard(group, context));
  const foldsRounding = of("fault").length > 0 && kinds.length > 0;
  return section(
    "Findings",
    "Findings",
    null,
    !findings.length && empty(none),
    firstOf(of("fault"), MOST_FAULT_CARDS, "faults", single),
    foldsRounding
      ? fold(`${counted(of("rounding").length, "finding")} of mere rounding`, rounding)
      : rounding(),
    firstOf(of("note"), MOST_NOTES, "notes", single),
    closing,
  );
}

// For an op's detail: what the findings say of it.
function findingRemarks(findings, index) {
  const own = findings.filter((finding) => opsOf(finding).includes(index)).slice(0, 3);
  return own.map((finding) => {
    const { severity, cause, confidence } = finding;
    const tone = { fault: "bad", rounding: "fine", note: "plain" }[severity];
    const sureness = confidence === "unknown" ? "" : `, ${confidence}`;
    const [gist] = messageParts(finding);
    return remark(tone, cause && html("b", null, `${cause}${sureness}: `), gist);
  });
}
