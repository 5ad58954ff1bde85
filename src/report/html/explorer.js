// The graph as a list of ops to choose from, beside the chosen op's detail.

const PAGE_OF_OPS = 10;
const STATE_WORDS = { cpu: "CPU", unknown: "not known" };

function stateWord(state) {
  return STATE_WORDS[state] ?? state;
}

function opTitle(op) {
  return `Op ${op.index} · ${op.op}`;
}

function revealExplorer() {
  document.querySelector(".explorer").closest("section").scrollIntoView();
  document.querySelector(".ops").focus({ preventScroll: true });
}

// A button that leads to an op.
function opLink(chosen, index, text) {
  const go = () => {
    chosen.set(index);
    revealExplorer();
  };
  return button(text, go, "chip");
}

function neighbourFacts(index, chosen) {
  const { sources, ops, read_inputs: firsts, make_outputs: lasts } = views.graph;
  const links = (indices, end) => {
    const chips = [...new Set(indices)]
      .slice(0, 12)
      .map((op) => opLink(chosen, op, `${op} ${ops[op]}`));
    const more = new Set(indices).size - chips.length;
    return (
      (chips.length > 0 || end) && html("span", "row", end, chips, more > 0 && `and ${more} more`)
    );
  };
  const readers = sources.flatMap((own, op) => (own.includes(index) ? [op] : []));
  return [
    ["Reads", links(sources[index], firsts.includes(index) && "an input of the model")],
    ["Feeds", links(readers, lasts.includes(index) && "an output of the model")],
  ];
}

function opList(ops, layout, chosen) {
  const rows = ops.map((op, at) =>
    html(
      "div",
      {
        class: "op",
        role: "option",
        id: `op-${at}`,
        title: op.tensor,
        onclick: () => chosen.set(at),
      },
      html("span", null, String(op.index)),
      html("span", null, op.op),
      html("span"),
    ),
  );
  const moves = { ArrowDown: 1, ArrowUp: -1, PageDown: PAGE_OF_OPS, PageUp: -PAGE_OF_OPS };
  const onkeydown = (event) => {
    const move = { ...moves, End: ops.length, Home: -ops.length }[event.key];
    if (!move) return;
    event.preventDefault();
    chosen.set(clamp(chosen.get() + move, 0, ops.length - 1));
  };
  const picture = svg("svg", {
    width: layout.width,
    height: ops.length * ROW_HEIGHT,
    "aria-hidden": "true",
  });
  const list = html(
    "div",
    { class: "ops", role: "listbox", tabindex: 0, "aria-label": "Ops", onkeydown },
    rows,
    picture,
  );
  list.style.setProperty("--lanes", `${layout.width}px`);
  list.style.setProperty("--digits", `${String(ops.at(-1).index).length}ch`);

  const scrollToChosen = () => {
    const top = chosen.get() * ROW_HEIGHT;
    const isSeen = top >= list.scrollTop && top + ROW_HEIGHT <= list.scrollTop + list.clientHeight;
    if (!isSeen) list.scrollTop = top - list.clientHeight / 2;
  };
  new ResizeObserver(scrollToChosen).observe(list);
  chosen.follow((at) => {
    list.querySelector("[aria-selected]")?.removeAttribute("aria-selected");
    rows[at].setAttribute("aria-selected", "true");
    list.setAttribute("aria-activedescendant", rows[at].id);
    scrollToChosen();
  });
  return { list, rows, picture };
}

// Goes to the next op for which `matches` holds, round the end. False if there is none.
function chooseNext(ops, chosen, matches, skip = 1) {
  for (let step = skip; step < ops.length + skip; step++) {
    const at = (chosen.get() + step) % ops.length;
    if (!matches(ops[at])) continue;
    chosen.set(at);
    return true;
  }
  return false;
}

function opSearch(ops, chosen) {
  const status = html("span", { class: "small soft", role: "status" });
  const find = (skip) => {
    const text = input.value.trim().toLowerCase();
    const matches =
      /^\d+$/.test(text) && ops.some((op) => op.index === Number(text))
        ? (op) => op.index === Number(text)
        : (op) => `${op.op} ${op.tensor ?? ""}`.toLowerCase().includes(text);
    fill(status, text && !chooseNext(ops, chosen, matches, skip) && "No match");
  };
  const input = html("input", {
    type: "search",
    placeholder: "Find an op or tensor",
    "aria-label": "Find an op by index, type or tensor; Enter goes to the next",
    oninput: () => find(0),
    onkeydown: (event) => event.key === "Enter" && find(1),
  });
  return [input, status];
}

// `ops` have an index, an op and a tensor. `colourings` are [name, the state of an op].
// `sought` is the state that a button leads to; `chosen` holds a place in `ops`.
function explorer({ ops, sources, colourings, sought, chosen, detail }) {
  if (!ops.length) return empty("The model has no ops.");
  const layout = layOutGraph(sources ?? ops.map(() => []));
  const { list, rows, picture } = opList(ops, layout, chosen);
  const keys = html("div");
  const colour = (stateOf) => {
    const groups = groupBy(ops.keys(), (at) => stateOf(ops[at]));
    const nodes = groups.map((places) => {
      const state = stateOf(ops[places[0]]);
      for (const at of places)
        fill(rows[at].lastChild, stateWord(state)).className = lookOf(state).tone;
      return marks(
        state,
        places.map((at) => layout.points[at]),
        4.5,
      );
    });
    fill(picture, path("edge", layout.edges), nodes);
    const states = groups.map((places) => [stateOf(ops[places[0]]), places.length]);
    fill(
      keys,
      legend(states.map(([state, count]) => [mark(state), `${whole(count)} ${stateWord(state)}`])),
    );
  };
  const options = colourings.map(([name, stateOf]) => [stateOf, name]);
  colour(options[0][0]);
  const isSought = (op) => options[0][0](op) === sought;
  const pane = html("div", {
    class: "detail stack",
    role: "region",
    "aria-label": "The chosen op",
  });
  chosen.follow((at) => fill(pane, detail(ops[at])));
  const tools = html(
    "div",
    "tools stack",
    html(
      "div",
      "row",
      opSearch(ops, chosen),
      ops.some(isSought) &&
        button(sought === "cpu" ? "Next on CPU" : `Next ${sought}`, () =>
          chooseNext(ops, chosen, isSought),
        ),
    ),
    options.length > 1 &&
      html(
        "div",
        "row small",
        soft("Colour by"),
        choices("Colour by", options, options[0][0], colour),
      ),
    keys,
  );
  return html("div", "card explorer", html("div", "browser", tools, list), pane);
}
