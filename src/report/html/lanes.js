// The graph, drawn like a history of commits: an op to a row, in execution order, and a lane for
// each result that a later op still reads.

const ROW_HEIGHT = 28;
const MOST_LANES_WIDTH = 78;

// Per op, its lane. It takes over that of a source which nothing later reads, if there is one.
function assignLanes(sources) {
  const lastReaders = sources.map((_, op) => op);
  sources.forEach((own, op) => own.forEach((source) => (lastReaders[source] = op)));
  const busyUntil = [];
  const lanes = [];
  sources.forEach((own, op) => {
    const freed = own.filter((source) => lastReaders[source] === op).map((source) => lanes[source]);
    const idle = busyUntil.findIndex((row) => row < op);
    const lane = freed.length ? smallest(freed) : idle >= 0 ? idle : busyUntil.length;
    busyUntil[lane] = lastReaders[op];
    lanes.push(lane);
  });
  return lanes;
}

function layOutGraph(sources) {
  const lanes = assignLanes(sources);
  const last = largest(lanes, 0);
  const pitch = Math.min(13, MOST_LANES_WIDTH / last);
  const points = lanes.map((lane, op) => [18 + lane * pitch, (op + 0.5) * ROW_HEIGHT]);
  const edges = sources.flatMap((own, op) =>
    own.map((source) => {
      const [x, y] = points[op];
      const [fromX] = points[source];
      const bend = y - ROW_HEIGHT / 2;
      return `M${points[source]}V${y - ROW_HEIGHT}C${fromX},${bend} ${x},${bend} ${x},${y}`;
    }),
  );
  return { points, edges: edges.join(""), width: 32 + last * pitch };
}
