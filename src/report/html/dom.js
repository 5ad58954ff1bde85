"use strict";
// Building elements. Text only ever becomes a text node, so a name is never markup.

const report = JSON.parse(document.getElementById("report").textContent);
const views = JSON.parse(document.getElementById("views").textContent);

function isShown(child) {
  return child !== null && child !== undefined && child !== false && child !== "";
}

function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (isShown(child)) element.append(child);
  return element;
}

// `properties` is a list of classes, or attributes among which "onX" listens for X.
function dress(element, properties, children) {
  const attributes = typeof properties === "string" ? { class: properties } : properties;
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (isShown(value)) element.setAttribute(name, value);
  }
  return fill(element, children);
}

function html(tag, properties, ...children) {
  return dress(document.createElement(tag), properties, children);
}

function svg(tag, properties, ...children) {
  return dress(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);
}

function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

function largest(values, start = -Infinity) {
  return values.reduce((a, b) => Math.max(a, b), start);
}

function smallest(values, start = Infinity) {
  return values.reduce((a, b) => Math.min(a, b), start);
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return [...groups.values()];
}

// A value that several parts of the page follow.
function signal(value) {
  const followers = [];
  return {
    get: () => value,
    set(next) {
      value = next;
      for (const follower of followers) follower(value);
    },
    follow(follower) {
      followers.push(follower);
      follower(value);
    },
  };
}

const darkScheme = matchMedia("(prefers-color-scheme: dark)");
const theme = signal(darkScheme.matches ? "dark" : "light");
darkScheme.addEventListener("change", () => theme.set(darkScheme.matches ? "dark" : "light"));
theme.follow((name) => (document.documentElement.dataset.theme = name));
