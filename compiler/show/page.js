"use strict";

// Text from the model reaches the page only through textContent, so a name is never markup.
const byId = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const { stages, sources } = JSON.parse(byId("model").textContent);
const [before, after, sourceList] = all(".code");
const TOKENS = /("(?:[^"\\]|\\.)*"|%[\w.]+|\b[a-z]+\.[a-z]\w*)/;

// The two panes always have equally many rows. A row is a line of IR, or a gap across from one.
let shown = 0;
let changeRows = [];
let cursor = null;
// What was last picked, which outlasts the pass: its source, its op's name and how far down the IR it was.
let picked = null;

function add(parent, tag, className = "", textContent = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent }));
}

function mark(className, elements) {
  all(`.${className}`).forEach((element) => element.classList.remove(className));
  elements.forEach((element) => element.classList.add(className));
}

// Drawing a pass

// A value's name is its own within a function, so its key has the function's number.
function addLine(parent, [text, source], functionNumber) {
  const line = add(parent, "div", "line");
  text.split(TOKENS).forEach((token, index) => {
    if (index % 2 === 0) line.append(token);
    else if (token.startsWith("%")) add(line, "span", "value", token).dataset.value = functionNumber + token;
    else add(line, "span", token.startsWith('"') ? "string" : "op", token);
  });
  add(line, "span", "source", sources[source]?.name);
  if (source !== null) line.dataset.source = source;
  return line;
}

// `gaps` maps a line's number to the count of empty rows ahead of it. An op folds as a whole, with all its regions.
function fill(pane, title, stage, changed, gaps) {
  const rows = document.createDocumentFragment();
  const heads = [];
  let [functions, row] = [0, 0];
  const addGap = (number) => {
    for (let left = gaps.get(number) ?? 0; left > 0; left--) add(rows, "div", "gap").row = row++;
  };
  stage.lines.forEach(([text, source], number) => {
    addGap(number);
    if (text.startsWith("func ")) functions += 1;
    const line = Object.assign(addLine(rows, [text, source], functions), { row: row++ });
    line.classList.toggle("changed", changed.has(number));
    const [opens, closes] = [text.endsWith("{"), text.trimStart().startsWith("}")];
    if (closes && !opens) heads.pop().lastRow = line.row;
    if (opens && !closes) {
      line.classList.toggle("nested", heads.length > 0);
      heads.push(line);
      add(line, "span", "toggle");
    }
  });
  addGap(stage.lines.length);
  pane.previousElementSibling.textContent = `${title}: ${stage.ops.toLocaleString("en")} ops`;
  pane.replaceChildren(rows);
}

function showPass(index) {
  const [pane, earlier] = [activePane(), Math.max(index - 1, 0)];
  const [changed, gaps] = [[new Set(), new Set()], [new Map(), new Map()]];
  let added = 0;
  changeRows = stages[index].changes.map((ranges) => {
    const sides = [ranges.slice(0, 2), ranges.slice(2)];
    const height = Math.max(...sides.map(([start, end]) => end - start));
    const first = ranges[0] + added;
    sides.forEach(([start, end], side) => {
      for (let number = start; number < end; number++) changed[side].add(number);
      gaps[side].set(end, height - (end - start));
    });
    added += gaps[0].get(ranges[1]);
    return first;
  });
  const title = (at) => (at ? `after ${stages[at].name}` : "input");
  fill(before, title(earlier), stages[earlier], changed[0], gaps[0]);
  fill(after, title(index), stages[index], changed[1], gaps[1]);
  [shown, cursor] = [index, null];
  byId("passes").value = index;
  byId("fold").textContent = "Fold";
  byId("change").disabled = !changeRows.length;
  history.replaceState(null, "", `#${stages[index].id}`);
  restorePick(pane === sourceList ? after : pane);
}

function stepPass(direction) {
  let index = shown + direction;
  while (stages[index] && !stages[index].changes.length) index += direction;
  if (stages[index]) showPass(index);
}

function showPassOfUrl() {
  const named = stages.findIndex(({ id }) => `#${id}` === location.hash);
  showPass(named >= 0 ? named : Math.max(stages.findIndex(({ changes }) => changes.length), 0));
}

// Folding hides the same rows in both panes, which keeps them aligned.

function setFolded(heads, isFolded) {
  for (const { row } of heads) {
    for (const line of [before.children[row], after.children[row]]) {
      if (line.lastRow) line.classList.toggle("folded", isFolded);
    }
  }
  const [left, right] = [[...before.children], [...after.children]];
  let hiddenTo = -1;
  left.forEach((line, row) => {
    line.hidden = right[row].hidden = row <= hiddenTo;
    for (const head of [line, right[row]]) {
      if (head.classList.contains("folded")) hiddenTo = Math.max(hiddenTo, head.lastRow);
    }
  });
}

function toggleFold(line) {
  if (line?.lastRow) setFolded([line], !line.classList.contains("folded"));
}

// Moving about

function activePane() {
  return document.activeElement.closest(".code") ?? cursor?.parentElement ?? after;
}

function scrollAcross(pane) {
  const other = pane === before ? after : before;
  if (pane !== sourceList && other.scrollTop !== pane.scrollTop) other.scrollTop = pane.scrollTop;
}

// Scrolls only if it must. A line is shown from its start, and a value wherever it lies along its line.
function reveal(element) {
  const line = element.closest(".code > *");
  const pane = line.parentElement;
  if (line.hidden && pane !== sourceList) {
    setFolded(all(".folded").filter((head) => head.row < line.row && line.row <= head.lastRow), false);
  }
  const [box, frame] = [element.getBoundingClientRect(), pane.getBoundingClientRect()];
  const [top, left] = [box.top - frame.top, box.left - frame.left];
  if (top < 0 || top + box.height > pane.clientHeight) pane.scrollTop += top - pane.clientHeight / 3;
  if (element === line) pane.scrollLeft = 0;
  else if (left < 0 || left + box.width > pane.clientWidth) pane.scrollLeft += left - pane.clientWidth / 3;
  scrollAcross(pane);
}

function linesFrom(source, pane) {
  return all(source === undefined ? ".line:not([data-source])" : `[data-source="${source}"]`, pane);
}

function opOf(line) {
  return line.querySelector(".op")?.textContent;
}

// Puts the cursor on a line, lights all that came from its source, and shows that source.
function light(line, source) {
  cursor = line;
  mark("cursor", line ? [line] : []);
  mark("selected", source === undefined ? [] : linesFrom(source));
  const entry = sourceList.querySelector(".selected:not([hidden])");
  if (entry) reveal(entry);
}

function pick(line) {
  const { source } = line.dataset;
  picked = { source, op: opOf(line), depth: (line.row ?? 0) / after.childElementCount };
  light(line, source);
  const first = line.parentElement === sourceList && (linesFrom(source, after)[0] ?? linesFrom(source, before)[0]);
  if (first) reveal(first);
}

// Of the lines from the picked source, the nearest that has the same op, or else the nearest.
function restorePick(pane) {
  const own = picked ? linesFrom(picked.source, pane) : [];
  const distance = (line) => (opOf(line) !== picked.op) + Math.abs(line.row / pane.childElementCount - picked.depth);
  const line = own.reduce((best, each) => (distance(each) < distance(best) ? each : best), own[0]);
  light(line ?? null, picked?.source);
  reveal(line ?? document.querySelector("main .selected") ?? after.children[changeRows[0] ?? 0]);
}

function moveTo(line) {
  if (!line) return;
  line.parentElement.focus();
  reveal(line);
  pick(line);
}

function stepLine(direction) {
  const pane = activePane();
  const lines = all(".line:not([hidden])", pane);
  if (lines.includes(cursor)) return moveTo(lines[lines.indexOf(cursor) + direction]);
  const top = pane.getBoundingClientRect().top;
  const isNext = (line) => (cursor?.row >= 0 ? line.row >= cursor.row : line.getBoundingClientRect().top >= top);
  moveTo(lines.find(isNext) ?? lines[0]);
}

function stepChange(direction) {
  const here = cursor?.row ?? -1;
  const next = direction > 0 ? changeRows.find((row) => row > here) : changeRows.findLast((row) => row < here);
  const row = next ?? changeRows.at(direction > 0 ? 0 : -1);
  moveTo([after.children[row], before.children[row]].find((line) => line?.matches(".line")));
}

// The first mention of a value defines it.
function showDefinition(value) {
  if (!value) return null;
  const mentions = all(`[data-value="${value.dataset.value}"]`, value.closest(".code"));
  mark("marked", mentions);
  reveal(mentions[0]);
  return mentions[0].closest(".line");
}

function filterSources() {
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  for (const entry of sourceList.children) {
    entry.hidden = !words.every((word) => entry.textContent.toLowerCase().includes(word));
  }
}

// Events

const KEYS = {
  ArrowLeft: ({ shiftKey }) => (shiftKey ? activePane().scrollBy(-200, 0) : stepPass(-1)),
  ArrowRight: ({ shiftKey }) => (shiftKey ? activePane().scrollBy(200, 0) : stepPass(1)),
  ArrowUp: () => stepLine(-1),
  ArrowDown: () => stepLine(1),
  Enter: () => toggleFold(cursor),
  n: () => stepChange(1),
  p: () => stepChange(-1),
  "/": () => byId("filter").focus(),
};
for (let digit = 1; digit <= 9; digit++) {
  KEYS[digit] = () => {
    const definition = cursor && showDefinition(all(".value", cursor)[digit - 1]);
    if (definition) pick(definition);
  };
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (target === byId("filter") && (key === "Enter" || key === "ArrowDown")) {
    moveTo(sourceList.querySelector(".line:not([hidden])"));
  } else if (KEYS[key] && !target.matches(key === "Enter" ? "input, select, button" : "input, select")) {
    KEYS[key](event);
  } else return;
  event.preventDefault();
});

document.addEventListener("click", ({ target }) => {
  const line = target.closest(".line");
  if (!line) return;
  if (target.matches(".toggle")) return toggleFold(line);
  pick(line);
  if (target.matches(".value")) showDefinition(target);
});

byId("fold").addEventListener("click", ({ target }) => {
  const isFolded = target.textContent === "Fold";
  setFolded(all(isFolded ? ".nested" : ".folded"), isFolded);
  target.textContent = isFolded ? "Unfold" : "Fold";
});
byId("earlier").addEventListener("click", () => stepPass(-1));
byId("later").addEventListener("click", () => stepPass(1));
byId("change").addEventListener("click", () => stepChange(1));
byId("passes").addEventListener("change", ({ target }) => showPass(Number(target.value)));
byId("filter").addEventListener("input", filterSources);
for (const pane of [before, after]) pane.addEventListener("scroll", () => scrollAcross(pane));
window.addEventListener("hashchange", showPassOfUrl);

// The list of sources, in the order of their files' lines, and the list of passes

const inOrder = ([, a], [, b]) => a.file.localeCompare(b.file) || a.line - b.line;
for (const [index, { name, place, text }] of [...sources.entries()].sort(inOrder)) {
  const entry = Object.assign(add(sourceList, "div", "line"), { title: place });
  entry.dataset.source = index;
  add(entry, "span", "place", name);
  entry.append(text);
}

const runs = new Map();
stages.forEach((stage, index) => {
  stage.lines ??= stages[index - 1].lines;
  runs.set(stage.name, (runs.get(stage.name) ?? 0) + 1);
  stage.id = runs.get(stage.name) > 1 ? `${stage.name}.${runs.get(stage.name)}` : stage.name;
  const count = (side) => stage.changes.reduce((sum, ranges) => sum + ranges[side + 1] - ranges[side], 0);
  const label = stage.changes.length ? `${stage.name} (−${count(0)} +${count(2)})` : stage.name;
  add(byId("passes"), "option", stage.changes.length ? "" : "unchanged", `${index}. ${label}`).value = index;
});
showPassOfUrl();
