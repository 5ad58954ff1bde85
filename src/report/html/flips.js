// The samples whose prediction changes.

const FIRST_FLIP_CARDS = 12;

function classText(answer, truth) {
  const name = isKnown(answer.name)
    ? [answer.name, soft(` (${answer.class})`)]
    : `class ${answer.class}`;
  const isRight = truth && truth !== answer && truth.class === answer.class;
  return [
    name,
    isRight &&
      html("span", { class: "toned tone-good", title: "Agrees with the label" }, "\u00a0✓"),
  ];
}

// A flip has a `sample`, a `label`, `answers` as [whose, {class, name}], and may have a `truth`
// and a `note`.
function flipCard(flip) {
  const picture = views.samples[flip.sample];
  const alt = picture?.is_picture ? "The sample" : "The sample's values, as shades of grey";
  const answers = [...flip.answers, flip.truth && ["Label", flip.truth]].filter(Boolean);
  return html(
    "article",
    "card flip",
    picture && html("img", { src: picture.address, alt, title: alt }),
    html(
      "div",
      "stack",
      html("h4", null, code(flip.label)),
      facts(answers.map(([whose, answer]) => [whose, classText(answer, flip.truth)])),
      flip.note && html("p", "small soft", flip.note),
    ),
  );
}

// `total` counts those that the report does not list too.
function flipsSection(flips, total, none, ...closing) {
  const pictures = flips.map((flip) => views.samples[flip.sample]).filter(Boolean);
  const lede = [
    flips.length < total && `The first ${whole(flips.length)} of ${whole(total)} are listed.`,
    pictures.length > 0 &&
      pictures.length < flips.length &&
      `The first ${pictures.length} have pictures.`,
    pictures.length > 0 &&
      (pictures[0].is_picture
        ? "A picture is the input as it was fed, stretched to full contrast."
        : "The input is no image, so a picture shows its values as shades of grey."),
  ];
  const grid = (some) => html("div", "flips", some.map(flipCard));
  const rest = flips.slice(FIRST_FLIP_CARDS);
  return section(
    "Flips",
    "Samples that flip",
    lede.filter(Boolean).join(" "),
    flips.length ? grid(flips.slice(0, FIRST_FLIP_CARDS)) : empty(none),
    rest.length > 0 && fold(`${whole(rest.length)} more`, () => grid(rest)),
    closing,
  );
}
