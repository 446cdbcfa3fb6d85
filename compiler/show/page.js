"use strict";

// Text from the model reaches the page only through textContent, so a name is never markup.
const { stages, sources } = JSON.parse(document.getElementById("model").textContent);
const TOKENS = /( loc\("(?:[^"\\]|\\.)*"\)$|"(?:[^"\\]|\\.)*"|%[\w.]+|\b[a-z]+\.[a-z]\w*)/;

function add(parent, tag, className = "", textContent = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent }));
}

function all(selector) {
  return [...document.querySelectorAll(selector)];
}

// A value's name is its own within a function, and the first mention of it defines it.
function addTokens(line, text, scope, defined) {
  text.split(TOKENS).forEach((token, index) => {
    if (index % 2 === 0) {
      line.append(token);
    } else if (token.startsWith("%")) {
      const link = add(line, "a", "value", token);
      const id = `${scope}-${token.slice(1)}`;
      link.href = `#${id}`;
      if (!defined.has(id)) link.id = id;
      defined.add(id);
    } else if (!token.startsWith(" loc(")) {
      add(line, "span", token.startsWith('"') ? "string" : "op", token);
    }
  });
}

// Passes renumber nameless values, which is no change.
function essence(text) {
  return text.trim().replace(/%\d+\b/g, "%");
}

function showStage(pane, title, stage, other) {
  const others = new Set(other.lines.map(([text]) => essence(text)));
  const open = [document.createDocumentFragment()];
  const defined = new Set();
  let functions = 0;
  for (const [text, source] of stage.lines) {
    if (text.startsWith("func ")) functions += 1;
    if (text.trimStart().startsWith("}")) open.pop();
    if (text.endsWith("{")) open.push(Object.assign(add(open.at(-1), "details"), { open: true }));
    const line = add(open.at(-1), text.endsWith("{") ? "summary" : "div", "line");
    line.classList.toggle("changed", !others.has(essence(text)));
    addTokens(line, text || " ", `${pane}${functions}`, defined);
    if (source !== null) {
      line.dataset.source = source;
      add(line, "a", "source", sources[source].place).href = `#source${source}`;
    }
  }
  document.querySelector(`#${pane} h2`).textContent = `${title}: ${stage.ops.toLocaleString("en")} ops`;
  document.querySelector(`#${pane} .code`).replaceChildren(open[0]);
}

function showPass(index) {
  const [before, after] = [stages[index - 1], stages[index] ?? stages[0]];
  showStage("before", index === 1 ? "input" : `after ${before.name}`, before, after);
  showStage("after", `after ${after.name}`, after, before);
  all("nav button").forEach((button, at) => button.setAttribute("aria-current", at + 1 === index));
  document.getElementById("fold").textContent = "Fold regions";
}

function reveal(element) {
  const line = element.closest(".line");
  const holder = line.tagName === "SUMMARY" ? line.parentElement : line;
  for (let outer = holder.parentElement; outer.tagName === "DETAILS"; outer = outer.parentElement) outer.open = true;
  const pane = line.closest(".code");
  pane.scrollTop += line.getBoundingClientRect().top - pane.getBoundingClientRect().top - pane.clientHeight / 3;
}

function mark(className, elements) {
  all(`.${className}`).forEach((element) => element.classList.remove(className));
  elements.forEach((element) => element.classList.add(className));
}

// Lights up all that came from the same source, and brings it into view in the other panes.
function selectSource(line) {
  const selector = `[data-source="${line.dataset.source}"]`;
  mark("selected", all(selector));
  for (const pane of all(".code")) {
    if (!pane.contains(line) && pane.querySelector(selector)) reveal(pane.querySelector(selector));
  }
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  let line = event.target.closest(".line");
  if (link) event.preventDefault();
  if (link?.classList.contains("value")) {
    const definition = document.getElementById(link.hash.slice(1));
    mark("marked", all(`a[href="${link.hash}"]`));
    if (definition !== link) reveal(definition);
    line = definition.closest(".line");
  }
  if (line?.dataset.source) selectSource(line);
});

document.getElementById("fold").addEventListener("click", ({ target }) => {
  const open = target.textContent !== "Fold regions";
  all("details details").forEach((region) => (region.open = open));
  target.textContent = open ? "Fold regions" : "Unfold regions";
});

sources.forEach(({ place, text }, index) => {
  const line = add(document.getElementById("sources"), "div", "line");
  line.id = `source${index}`;
  line.dataset.source = index;
  add(line, "span", "place", place);
  line.append(text);
});

const changes = stages.slice(1).map((stage, at) => String(stage.lines) !== String(stages[at].lines));
changes.forEach((changed, at) => {
  const button = add(document.getElementById("stages"), "button", changed ? "" : "unchanged", stages[at + 1].name);
  button.addEventListener("click", () => showPass(at + 1));
});
showPass(Math.max(changes.indexOf(true), 0) + 1);
