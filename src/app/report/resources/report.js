"use strict";
// Everything from the run enters the page as text nodes or attribute values, never as markup.

const { run, cases } = JSON.parse(document.getElementById("data").textContent);
const ROWS_AT_ONCE = run.hasOps ? 1000 : 50;
const CAUSES_AT_ONCE = 6;
const MARKS = { pass: "✓", imprecise: "≈", wrong: "✕", unchecked: "?", error: "!", missing: "○", none: "–" };
const MEANINGS = {
  pass: "pass", imprecise: "pass, imprecise", wrong: "wrong", unchecked: "inconclusive", error: "no verdict",
  missing: "not implemented", none: "not run",
};
const SVG_TAGS = new Set(["svg", "rect", "line", "text", "title"]);

const byId = (id) => document.getElementById(id);
const view = { rows: ROWS_AT_ONCE, chosen: -1 };

function make(tag, attributes = {}, ...children) {
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "onclick") node.addEventListener("click", value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat().filter(Boolean));
  return node;
}

const dotted = (...parts) => parts.filter(Boolean).join(" \u00a0·\u00a0 ");
const factList = (facts) =>
  make("dl", {}, facts.flatMap(([label, text]) => [make("dt", {}, label), make("dd", {}, text)]));

const dtypeOf = (scenario) => scenario.split(" ")[0];
const scenarios = [...new Set(cases.map((each) => each.scenario))];
const dtypes = [...new Set(scenarios.map(dtypeOf))];
if (run.hasOps) scenarios.sort((a, b) => dtypes.indexOf(dtypeOf(a)) - dtypes.indexOf(dtypeOf(b)));
const rowKind = run.hasOps ? "ops" : "models";
const models = new Map(); // name -> scenario -> index of the case
cases.forEach((each, index) => {
  if (!models.has(each.model)) models.set(each.model, new Map());
  models.get(each.model).set(each.scenario, index);
});

function drawSurroundings() {
  document.title = `Assay: ${run.statuses}`;
  byId("statuses").textContent = run.statuses;
  byId("about").textContent = dotted(run.folder, run.started, run.coverage && `judged ${run.coverage}`);
  for (const verdict of Object.keys(MARKS)) {
    const count = cases.filter((each) => each.verdict === verdict).length;
    const title = `${count} ${MEANINGS[verdict]}`;
    if (count) byId("shares").append(make("div", { class: verdict, style: `flex:${count}`, title }));
    if (verdict === "missing" && !run.hasOps) continue;
    byId("legend").append(make("span", { class: verdict }, make("b", {}, MARKS[verdict]), MEANINGS[verdict]));
  }
  const fold = (title, body) => byId("footer").append(make("details", {}, make("summary", {}, title), body));
  if (run.expectations) fold(run.expectations.split("\n")[0], make("pre", {}, run.expectations));
  fold("Environment", factList(Object.entries(run.environment)));
}

function causeCard(cause, index) {
  const showCases = () => {
    byId("cause").value = index;
    refilter();
    choose(cause.example);
    byId("detail").scrollIntoView({ block: "nearest" });
  };
  return make("div", { class: `card cause ${cause.grade}` },
    make("h3", {}, make("span", { class: "badge" }, cause.id), cause.title),
    make("p", {}, dotted(cause.place && `at ${cause.place}`, `in ${cause.models}`, cause.missed)),
    cause.support && make("p", { class: "quiet" }, cause.support),
    cause.advice && make("p", {}, `To do: ${cause.advice}`),
    make("p", {}, make("code", {}, cause.command), make("button", { class: "link", onclick: showCases }, "Show its cases")));
}

function drawCauses(count) {
  const hidden = run.causes.length - count;
  const more = make("button", { class: "link", onclick: () => drawCauses(count * 4) }, `Show more of the other ${hidden}`);
  byId("causes").replaceChildren(...run.causes.slice(0, count).map(causeCard), hidden > 0 ? more : "");
  if (!run.causes.length) byId("causes").append(make("div", { class: "card cause pass" }, "No case that ran failed."));
}

function drawFilters() {
  const option = (value, label) => make("option", { value }, label);
  const statuses = [...new Set(cases.map((each) => each.status))].map((status) => option(`=${status}`, status));
  byId("status").append(option("", "Any status"), option("failed", "Any failure"), ...statuses);
  if (run.hasOps) byId("status").append(option("lacks", "Not implemented, or only in part"));
  byId("search").placeholder = byId("search").ariaLabel = `Filter ${rowKind}`;
  byId("cause").append(option("", "Any cause"), ...run.causes.map((cause, index) => option(index, cause.id)));
  for (const id of ["search", "status", "cause"]) byId(id).addEventListener("input", refilter);
  byId("more").addEventListener("click", () => {
    view.rows += ROWS_AT_ONCE;
    drawGrid();
  });
  byId("grid").addEventListener("click", (event) => {
    if (event.target.dataset.case) choose(Number(event.target.dataset.case));
  });
}

function caseFilter() {
  const status = byId("status").value;
  const cause = run.causes[byId("cause").value];
  const ofCause = cause && new Set(cause.cases);
  const hasStatus = (each) => {
    if (status === "lacks") return each.lacks;
    return status === "failed" ? ["wrong", "unchecked", "error"].includes(each.verdict) : status === `=${each.status}`;
  };
  return (index) => (!ofCause || ofCause.has(index)) && (!status || hasStatus(cases[index]));
}

function gridCell(index, matches) {
  if (index === undefined) return make("td");
  const { verdict, status, model, scenario } = cases[index];
  const classes = ["cell", verdict, matches(index) ? "" : "faded", index === view.chosen ? "chosen" : ""];
  const title = `${model} ${scenario}: ${status}`;
  return make("td", {}, make("button", { class: classes.join(" "), "data-case": index, title }, MARKS[verdict]));
}

// Up to 24 columns: a dtype stands above its modes, and below them are the totals of the ops that match.
function opsHeading(rows) {
  const ofDtype = (dtype) => scenarios.filter((each) => dtypeOf(each) === dtype);
  const upright = (text, colspan) => make("th", { scope: "col", colspan }, make("span", {}, text));
  const total = (verdict, scenario) => rows.filter(([, row]) => cases[row.get(scenario)]?.verdict === verdict).length;
  const totals = Object.keys(MARKS).map((verdict) => [verdict, scenarios.map((each) => total(verdict, each))]);
  return [
    make("tr", {}, make("th"), dtypes.map((dtype) => upright(dtype, ofDtype(dtype).length))),
    make("tr", {}, make("th"), scenarios.map((each) => upright(each.slice(dtypeOf(each).length + 1), 1))),
    ...totals.filter(([, counts]) => counts.some(Boolean)).map(([verdict, counts]) =>
      make("tr", { class: `totals ${verdict}` }, make("th", { scope: "row" }, `${MARKS[verdict]} ${MEANINGS[verdict]}`),
        counts.map((count) => make("td", {}, count && `${count}`)))),
  ];
}

// Only the first rows are drawn, which keeps a run of any size quick to filter.
function drawGrid() {
  const search = byId("search").value.trim().toLowerCase();
  const matches = caseFilter();
  const rows = [...models].filter(([name, row]) => name.toLowerCase().includes(search) && [...row.values()].some(matches));
  const shown = rows.slice(0, view.rows);
  const heading = (scenario) => make("th", { scope: "col" }, scenario.replaceAll(" ", "\n"));
  const gridRow = ([name, row]) =>
    make("tr", {}, make("th", { scope: "row" }, name), scenarios.map((each) => gridCell(row.get(each), matches)));
  byId("grid").replaceChildren(
    make("thead", {}, run.hasOps ? opsHeading(rows) : make("tr", {}, make("th"), scenarios.map(heading))),
    make("tbody", {}, shown.map(gridRow)));
  byId("shown").textContent = `${shown.length} of ${rows.length} matching ${rowKind}.`;
  byId("more").hidden = shown.length === rows.length;
}

// What the device lacks, for each dtype and mode.
function drawToDo() {
  const opLink = (index) => {
    const { model, lacks, verdict } = cases[index];
    const onclick = () => {
      choose(index);
      byId("detail").scrollIntoView({ block: "nearest" });
    };
    return make("button", { class: "link", title: lacks, onclick }, verdict === "missing" ? model : `${model} (in part)`);
  };
  const lists = scenarios.map((scenario) =>
    [scenario, [...models.values()].map((row) => row.get(scenario)).filter((index) => cases[index]?.lacks)]);
  const folds = lists.filter(([, indices]) => indices.length).map(([scenario, indices]) =>
    make("details", {}, make("summary", {}, `${scenario}: ${indices.length} of ${models.size} ops`), indices.map(opLink)));
  if (!folds.length) return;
  folds[0].open = true;
  byId("todo").append(make("h2", {}, "To do: not implemented on this device"), make("div", { class: "card" }, folds));
}

function refilter() {
  view.rows = ROWS_AT_ONCE;
  drawGrid();
}

// `letters` has one letter for each stretch of the network: a is the lowest level, and a capital is not sound.
function scorePlot(letters, verdict) {
  const [width, height, left, top] = [620, 96, 34, 6];
  const levels = [...letters.toLowerCase()].map((letter) => letter.charCodeAt(0) - "a".charCodeAt(0));
  const highest = Math.max(run.levelOfOne + 4, ...levels);
  const y = (level) => height - ((level + 1) / (highest + 1)) * (height - top);
  const slot = (width - left) / levels.length;
  const plot = make("svg", { class: "plot", viewBox: `0 0 ${width} ${height + 14}`, role: "img" });
  const label = (text, x, at, anchor) => plot.append(make("text", { x, y: at, "text-anchor": anchor }, text));
  for (let power = 0; run.levelOfOne + power * Math.log2(10) <= highest; power += highest > 16 ? 2 : 1) {
    const at = y(run.levelOfOne + power * Math.log2(10));
    plot.append(make("line", { x1: left, x2: width, y1: at, y2: at }));
    label(power > 3 ? `1e${power}` : `${10 ** power}`, left - 5, at + 3, "end");
  }
  levels.forEach((level, i) => {
    const tone = letters[i] < "a" ? (verdict === "imprecise" ? verdict : "wrong") : "";
    const bar = Math.min(slot * 0.75, 14);
    const box = { x: left + (i + 0.5) * slot - bar / 2, width: bar, y: y(level), height: height - y(level), rx: 1 };
    const tip = level ? `score about ${2 ** (level - run.levelOfOne)}` : "exact, or nearly";
    plot.append(make("rect", { class: tone, ...box }, make("title", {}, tip)));
  });
  label("first", left, height + 12, "start");
  label("last", width, height + 12, "end");
  return plot;
}

// `cells` has one digit for each part of the output, row by row: 0 is right and 9 is all wrong.
function errorMap({ cells, columns, grade }) {
  const rows = Math.ceil(cells.length / columns);
  const marks = [...cells].map((digit, i) => digit !== "0" &&
    make("rect", { x: i % columns, y: Math.floor(i / columns), width: 1, height: 1, opacity: 0.28 + digit * 0.08 }));
  const frame = { viewBox: `0 0 ${columns} ${rows}`, height: Math.max(24, rows * 8), preserveAspectRatio: "none" };
  return make("svg", { class: `map ${grade}`, ...frame, "shape-rendering": "crispEdges", role: "img" }, marks);
}

function findingParts(finding) {
  const hasMap = finding.cells && finding.columns > 0;
  return [
    make("h4", { class: `headline ${finding.grade}` }, finding.headline),
    hasMap && make("p", { class: "quiet" }, "Where the errors lie in the output, folded into rows"),
    hasMap && errorMap(finding),
    factList(finding.facts),
  ];
}

function choose(index) {
  view.chosen = index;
  document.querySelector(".chosen")?.classList.remove("chosen");
  document.querySelector(`[data-case="${index}"]`)?.classList.add("chosen");
  const { model, scenario, status, verdict, facts = [], profiles = {}, findings = [], remarks } = cases[index];
  const plots = Object.entries(profiles).reverse().flatMap(([check, letters]) =>
    [make("h4", {}, `Score along the network: ${check}`), scorePlot(letters, verdict)]);
  byId("detail").replaceChildren(make("div", {},
    make("h3", { class: verdict }, make("span", { class: "badge" }, status), `${model} ${scenario}`),
    factList(facts), plots, findings.flatMap(findingParts), remarks && make("pre", {}, remarks)));
}

drawSurroundings();
drawCauses(CAUSES_AT_ONCE);
drawFilters();
byId("grid").className = rowKind;
drawGrid();
drawToDo();
if (cases.length) choose(run.causes[0]?.example ?? 0);
