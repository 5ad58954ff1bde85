// Colour ramps for maps. Values go from dark to light; errors from blue through the card's own
// colour to orange.

const VALUE_STOPS = [
  [12, 14, 38],
  [44, 62, 118],
  [88, 124, 150],
  [178, 184, 164],
  [255, 246, 196],
];
const ERROR_STOPS = {
  light: [
    [14, 72, 150],
    [104, 164, 222],
    [255, 255, 255],
    [244, 150, 92],
    [170, 42, 6],
  ],
  dark: [
    [150, 206, 255],
    [44, 108, 184],
    [25, 29, 35],
    [190, 82, 36],
    [255, 190, 140],
  ],
};
const NON_FINITE_COLOUR = [226, 40, 220];
// An error that is not zero is at least this far along its ramp, so that it can be seen.
const FAINTEST_ERROR = 0.08;

function blend(stops, share) {
  const place = clamp(share, 0, 1) * (stops.length - 1);
  const first = Math.min(Math.floor(place), stops.length - 2);
  return stops[first].map((part, i) => part + (stops[first + 1][i] - part) * (place - first));
}

function valueRamp(low, high) {
  const colour = (value) => blend(VALUE_STOPS, high > low ? (value - low) / (high - low) : 0);
  return { low, high, colour };
}

function errorRamp(reach) {
  const colour = (value) => {
    const strength = value ? Math.max(Math.abs(value) / reach, FAINTEST_ERROR) : 0;
    return blend(ERROR_STOPS[theme.get()], 0.5 + (Math.sign(value) * strength) / 2);
  };
  return { low: -reach, high: reach, colour };
}

const canvasPainters = new WeakMap();
theme.follow(() => document.querySelectorAll("canvas").forEach((c) => canvasPainters.get(c)()));

function paint(classes, values, width, ramp) {
  const height = values.length / width;
  const canvas = html("canvas", { class: classes, width, height });
  const draw = () => {
    const image = new ImageData(width, height);
    const colours = new Map(); // a map has 256 values at most
    values.forEach((value, i) => {
      if (!colours.has(value))
        colours.set(value, [
          ...(Number.isFinite(value) ? ramp.colour(value) : NON_FINITE_COLOUR),
          255,
        ]);
      image.data.set(colours.get(value), 4 * i);
    });
    canvas.getContext("2d").putImageData(image, 0, 0);
  };
  canvasPainters.set(canvas, draw);
  draw();
  return canvas;
}

function colourBar({ low, high, colour }) {
  const values = Array.from({ length: 65 }, (_, i) => low + ((high - low) * i) / 64);
  const ends = low === high ? [low] : low === -high ? [low, 0, high] : [low, high];
  return [
    paint("ramp", values, values.length, { colour }),
    html(
      "div",
      "ends",
      ends.map((end) => html("span", null, number(end))),
    ),
  ];
}
