// The threshold, zoom and the choice of a segment. Events are caught on the document, as a refresh
// may replace any element.

const SLACK = 1e-9; // sums of weight keep ten digits
const RINGED = { pr: ["recall", "precision"], roc: ["fpr", "recall"] };

// What the threshold follows: a `threshold`, or a `goal` and its `target`; with neither, its start.
let requested = {};

function asNumber(text) {
  const plain = String(text)
    .trim()
    .replace("∞", "Infinity")
    .replace("−", "-")
    .replace(/(?<=^-?0),/, ".");
  return plain ? Number(plain) : NaN;
}

// The chosen model's thresholds, lowest first.
const thresholdRows = () =>
  table("curves")
    .filter((row) => row.model === $("#model").value && row.threshold !== null)
    .reverse();

// The best row that meets a target, as the command chooses it: the highest threshold on a tie.
function forTarget(rows, { goal, target }, complete) {
  const gain = goal === "recall" ? "precision" : "recall";
  const bound = goal === "fpr" ? "less" : "more";
  const meets = (row) =>
    goal === "fpr" ? row.fpr <= target * (1 + SLACK) : row[goal] >= target * (1 - SLACK);
  const allowed = rows.filter((row) => row.flagged && row[goal] !== null && meets(row));
  const limit = `${goal === "fpr" ? "an FPR" : `a ${goal}`} of ${Number((100 * target).toPrecision(10))}% or ${bound}`;
  const among = complete ? "" : ", among the thresholds on this page";
  if (!allowed.length) return { why: `no threshold has ${limit}${among}` };
  const row = allowed.reduce((best, next) => (next[gain] >= best[gain] ? next : best));
  return { row, why: `the highest ${gain} at ${limit}${among}` };
}

// A page with every score knows the counts at any threshold. Another moves to one that it holds.
function forThreshold(rows, threshold, complete) {
  const row = rows.find((each) => asNumber(each.threshold) >= threshold);
  if (row && asNumber(row.threshold) === threshold) return { row };
  const origin = table("curves").find(({ model }) => model === rows[0].model);
  const none = { ...origin, precision: null };
  if (complete) return { row: { ...(row ?? none), threshold } };
  return {
    row: row ?? rows.at(-1),
    why: `the nearest to ${threshold} of the thresholds on this page`,
  };
}

function chosenPoint() {
  const rows = thresholdRows();
  const { start, why, complete } = data("charts").sliders.find(
    ({ model }) => model === $("#model").value,
  );
  if (!rows.length) return { why: "no rows" };
  if (requested.complaint) return { why: requested.complaint };
  if (requested.goal) return forTarget(rows, requested, complete);
  const threshold = requested.threshold ?? asNumber(start ?? rows.at(-1).threshold);
  return {
    ...forThreshold(rows, threshold, complete),
    ...(threshold === asNumber(start) && { why }),
  };
}

function inWords(name, row) {
  const value = row?.[name];
  if (!row) return "–";
  if (["tp", "fp", "tn", "fn"].includes(name)) {
    const digits = value < 1000 ? { maximumSignificantDigits: 4 } : { maximumFractionDigits: 1 };
    return value.toLocaleString("en-US", digits);
  }
  if (value === null)
    return { precision: "none flagged", fpr: "no negatives" }[name] ?? "no positives";
  if (value > 0 && value < 0.1)
    return value.toLocaleString("en-US", { maximumSignificantDigits: 4 });
  return value.toFixed(value < 1 ? clamp(Math.ceil(-Math.log10(1 - value)) + 1, 3, 10) : 3);
}

function ringOn(name, row) {
  const chart = charts.get($(`[data-chart=${name}]`));
  const [x, y] = RINGED[name].map((field) => row?.[field] ?? NaN);
  return chart?.view && { chart, x: chart.view.scale("x")(x), y: chart.view.scale("y")(y) };
}

function showThreshold() {
  if (!$("#model")) return;
  const [{ row, why = "" }, rows, slider] = [chosenPoint(), thresholdRows(), $("#slider")];
  for (const cell of $$("[data-show]")) {
    const text = cell.dataset.show === "why" ? why : inWords(cell.dataset.show, row);
    if (cell.textContent !== text) cell.textContent = text;
  }
  if (document.activeElement !== $("#threshold")) $("#threshold").value = row?.threshold ?? "";
  const place = rows.findIndex((each) => asNumber(each.threshold) >= asNumber(row?.threshold));
  Object.assign(slider, { max: Math.max(rows.length - 1, 0), disabled: !rows.length });
  if (row)
    Object.assign(slider, { value: place < 0 ? slider.max : place, ariaValueText: row.threshold });
  for (const name in RINGED) {
    const ring = ringOn(name, row);
    const circle = ring && isInView(ring.chart, ring) && { cx: ring.x, cy: ring.y, r: 8 };
    if (ring) overlay(ring.chart, "ring", "circle", circle);
    $(`[data-zoom-out=${name}]`).disabled = !choice.zooms[name].length;
  }
}

function showSegment() {
  const all = $$("[data-about]");
  const shown = all.find((each) => each.dataset.about === choice.segment) ?? all[0];
  for (const each of all) each.hidden = each !== shown;
  for (const row of $$("#history > [data-segment]")) {
    row.classList.toggle("chosen", row.dataset.segment === shown?.dataset.about);
  }
}

// Bring all that scripts show into line with the page's data and the reader's choices.
async function show() {
  showSegment();
  showThreshold();
  for (const box of $$(".scroll")) {
    box.classList.toggle("wider", box.scrollWidth > box.clientWidth + 1);
    box.classList.toggle("taller", box.scrollHeight > box.clientHeight + 1);
  }
  let rested = performance.now();
  for (const element of $$("[data-chart]")) {
    await draw(element);
    if (choice.printing || performance.now() - rested < 100) continue;
    showThreshold();
    await new Promise((resolve) => setTimeout(resolve)); // lets the browser paint and scroll
    rested = performance.now();
  }
  showThreshold();
  $("main").dataset.drawn = "";
}

function zoomTo(name, chart, from, to) {
  const domain = (axis, size) =>
    [from[axis], to[axis]]
      .map((at) => chart.view.scale(axis).invert(clamp(at, 0, size)))
      .sort((a, b) => a - b);
  const zoom = { x: domain("x", chart.view.width()), y: domain("y", chart.view.height()) };
  if (Object.values(zoom).every(([low, high]) => high - low > 1e-7)) choice.zooms[name].push(zoom);
}

function zoomOnRing(name) {
  const { chart, x, y } = ringOn(name, chosenPoint().row);
  const [width, height] = [chart.view.width() / 2, chart.view.height() / 2];
  const from = { x: clamp(x - width / 2 || 0, 0, width), y: clamp(y - height / 2 || 0, 0, height) };
  zoomTo(name, chart, from, { x: from.x + width, y: from.y + height });
}

function request(next) {
  requested = next;
  if (!next.goal && !next.complaint) $("#target").value = "";
  showThreshold();
}

function typedTarget() {
  const text = $("#target").value.trim();
  const number = asNumber(text.replace(/%$/, ""));
  const target = text.endsWith("%") || number > 1 ? number / 100 : number;
  if (!text) return {};
  return target >= 0 && target <= 1
    ? { goal: $("#goal").value, target }
    : { complaint: "type a share such as 80% or 0.8" };
}

function typedThreshold() {
  const threshold = asNumber($("#threshold").value);
  return Number.isNaN(threshold) ? { complaint: "type a number" } : { threshold };
}

addEventListener("input", ({ target: { id, value } }) => {
  if (id === "slider") request({ threshold: asNumber(thresholdRows()[value].threshold) });
  if (id === "threshold") request(typedThreshold());
  if (id === "goal" || id === "target") request(typedTarget());
  if (id === "model") request(requested.goal ? requested : {}); // a target carries over, and a threshold does not
  if (id === "log") choice.zooms.roc = [];
  if (id === "log" || id === "figure") show();
});

// Leaving the field, or Enter, shows which threshold was taken.
addEventListener("change", ({ target }) => {
  if (target.id === "threshold") target.value = chosenPoint().row?.threshold ?? target.value;
});

let drag;

function chartAt(event) {
  const element = event.target.closest?.("[data-chart]");
  const chart = element && charts.get(element);
  return chart?.view && { chart, name: element.dataset.chart, place: placeOf(event, chart) };
}

// Show the tooltip of the point that is nearest to the pointer, and return it with its chart's name.
function pointAt(event) {
  const at = chartAt(event);
  const point = at && nearestPoint(at.chart, at.place);
  hideTooltip();
  if (point) showTooltip(at.chart, point, event);
  return { point, name: at?.name };
}

addEventListener("pointerdown", (event) => {
  const at = chartAt(event);
  drag = at?.name in RINGED && event.pointerType === "mouse" && event.button === 0 ? at : undefined;
});

addEventListener("pointermove", (event) => {
  if (event.pointerType === "touch") return;
  if (!drag || !event.buttons) return pointAt(event);
  const [from, to] = [drag.place, placeOf(event, drag.chart)];
  const [width, height] = [Math.abs(to.x - from.x), Math.abs(to.y - from.y)];
  const box = { x: Math.min(from.x, to.x), y: Math.min(from.y, to.y), width, height };
  drag.to = width > 8 && height > 8 ? to : undefined;
  overlay(drag.chart, "box", "rect", drag.to && box);
  hideTooltip();
});

addEventListener("pointerup", () => {
  if (!drag?.to) return (drag = undefined);
  overlay(drag.chart, "box");
  zoomTo(drag.name, drag.chart, drag.place, drag.to);
  setTimeout(() => ((drag = undefined), show())); // after the click that ends a drag
});

document.addEventListener("click", (event) => {
  if (drag) return;
  const { point, name } = pointAt(event);
  if (point && name in RINGED) {
    $("#model").value = point.datum.model;
    request({ threshold: asNumber(point.datum.threshold) });
  }
  const { zoomIn, zoomOut, segment } =
    event.target.closest("button, [data-segment]")?.dataset ?? {};
  if (zoomIn) zoomOnRing(zoomIn);
  if (zoomOut) choice.zooms[zoomOut].pop();
  if (segment) {
    event.preventDefault();
    choice.segment = segment;
    const top = $("#segment")?.getBoundingClientRect().top;
    if (top < 0 || top > innerHeight - 250) scrollBy(0, top - innerHeight / 3);
  }
  if (zoomIn || zoomOut || segment) show();
});

// Paper has no folds, and its charts are drawn for its width.
let folded = [];
addEventListener("beforeprint", () => {
  folded = $$("details:not([open])");
  folded.forEach((details) => (details.open = true));
  choice.printing = true;
  show();
});
addEventListener("afterprint", () => {
  folded.forEach((details) => (details.open = false));
  choice.printing = false;
  show();
});
addEventListener("resize", show);
addEventListener("toggle", show, true);
