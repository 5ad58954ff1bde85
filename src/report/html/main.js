// The frame around a command's page.

const PAGES = { diff: diffPage, quant: quantPage, place: placePage, survey: surveyPage };

// Buttons and not links: inside a notebook's frame, a link to "#x" would leave the page.
function topBar(main) {
  const sections = () => [...main.querySelectorAll("section")];
  const links = sections().map(({ dataset: { name } }) => {
    const onclick = () => {
      const found = sections().find((section) => section.dataset.name === name);
      found?.scrollIntoView();
      found?.querySelector("h2").focus({ preventScroll: true });
    };
    return html("button", { type: "button", onclick }, name);
  });
  const other = () => (theme.get() === "dark" ? "light" : "dark");
  const toggle = button("", () => theme.set(other()));
  theme.follow(() =>
    fill(toggle, other() === "dark" ? "Dark" : "Light").setAttribute(
      "aria-label",
      `Use the ${other()} theme`,
    ),
  );
  const brand = html("span", null, html("b", null, "opblame"), soft(` ${report.command}`));
  return html(
    "div",
    "bar",
    html("div", null, brand, html("nav", { "aria-label": "Sections" }, links), toggle),
  );
}

const main = html("main", null, PAGES[report.command]());
const generator = document.querySelector("meta[name=generator]").content;
document.body.append(
  topBar(main),
  main,
  html(
    "footer",
    null,
    `Made by ${generator}. This file works offline, and sends nothing anywhere.`,
  ),
);
