// Draws the charts and shows their tooltips. A chart is drawn anew when its inputs change.

const $ = (selector) => document.querySelector(selector);
const $$ = (selector) => [...document.querySelectorAll(selector)];
const ratio = (part, whole) => (whole ? part / whole : null);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function create(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// The page holds Vega gzipped. Running it defines `vegaEmbed`.
const gzipped = Uint8Array.from(atob($("#vega").textContent), (byte) => byte.charCodeAt(0));
const library = new Response(gzipped).body.pipeThrough(new DecompressionStream("gzip"));
window.eval(await new Response(library).text());

const parsed = new Map();

// The JSON of one of the page's data parts, through `read`. It is kept until a refresh changes it.
function data(name, read = (value) => value) {
  const part = $(`#data-${name}`);
  if (parsed.get(name)?.digest !== part.dataset.digest) {
    parsed.set(name, { digest: part.dataset.digest, value: read(JSON.parse(part.textContent)) });
  }
  return parsed.get(name).value;
}

// A column is one value, whole steps from a first value, or a list.
function unpack({ length, columns }) {
  const rows = Array.from({ length }, () => ({}));
  for (const [name, column] of Object.entries(columns)) {
    let sum = column?.first;
    const values = column?.steps?.map((step) => (sum += step * column.unit)) ?? column;
    rows.forEach((row, place) => (row[name] = Array.isArray(values) ? values[place] : values));
  }
  return rows;
}

// Add to each threshold's two counts all that follows from them. The last row flags everything.
function withRates(counts) {
  const { tp: positives, fp: negatives } = counts.at(-1);
  const rows = counts.map((row) => {
    const { tp, fp } = row;
    const [fn, tn] = [Math.max(positives - tp, 0), Math.max(negatives - fp, 0)];
    const [recall, flagged] = [ratio(tp, positives), ratio(tp + fp, positives + negatives)];
    const [fpr, fnr, precision] = [ratio(fp, negatives), ratio(fn, positives), ratio(tp, tp + fp)];
    const [f1, lift] = [ratio(2 * tp, 2 * tp + fp + fn), positives ? ratio(recall, flagged) : null];
    return { ...row, fn, tn, recall, flagged, fpr, fnr, precision, f1, lift };
  });
  // Where nothing is flagged precision is undefined, so the curve starts level with its first row.
  const { precision, lift } = rows.find((row) => row.flagged) ?? rows[0];
  Object.assign(rows[0], { precision, lift });
  return rows;
}

const table = (name) =>
  data(name, (parts) =>
    parts.map(unpack).flatMap(name.endsWith("curves") ? withRates : (rows) => rows),
  );

// What the reader has chosen, which outlives a refresh. `zooms` has each chart's domains, last on top.
const choice = { segment: undefined, zooms: { pr: [], roc: [] }, printing: false };

// Each drawn chart's element, with its inputs and, once it is drawn, its view and points.
const charts = new WeakMap();

function inputsOf(element) {
  let name = element.dataset.chart;
  const zoom = choice.zooms[name]?.at(-1);
  if (name === "figure") name = $("#figure").value;
  if (["roc", "segment_roc"].includes(name) && $("#log").checked) name += "_log";
  const spec = data("charts").specs[name];
  const about = name.startsWith("segment_") ? $("[data-about]:not([hidden])").dataset : undefined;
  const tables = new Set([spec.data.name, spec.data.name.replace("segment_", "")]);
  const paper = element.closest(".three") ? 225 : 340;
  return {
    spec,
    zoom,
    segment: about?.about,
    model: about?.model,
    width: choice.printing ? paper : element.clientWidth,
    digests: [...tables].map((each) => $(`#data-${each}`).dataset.digest),
  };
}

function wholeSpec({ spec: shared, zoom, segment, model, width }) {
  const spec = structuredClone(shared);
  const shown = (row) => segment === undefined || (row.segment ?? segment) === segment;
  const { name } = spec.data;
  const allRows = table(name.replace("segment_", "")).filter((row) => row.model === model);
  spec.datasets = structuredClone({ [name]: table(name).filter(shown), all_rows: allRows });
  for (const { data: own, encoding, mark } of spec.layer) {
    if (own?.values) own.values = own.values.filter(shown);
    if (encoding.color?.field === "model") encoding.color.legend = null;
    if (!zoom) continue;
    mark.clip = true;
    for (const [channel, [low, high]] of Object.entries(zoom)) {
      const { scale, axis } = encoding[channel] ?? {};
      if (scale) Object.assign(scale, { domain: [low, high], nice: false, zero: false });
      if (axis?.values?.filter((tick) => tick >= low && tick <= high).length < 2)
        delete axis.values;
    }
  }
  const height = Math.min(spec.height, Math.round(width * 0.75));
  const autosize = { type: "fit-x", contains: "padding" };
  return { ...spec, width, height, autosize, background: null, config: data("charts").theme };
}

function legendOf({ layer, usermeta }) {
  const colours = layer.map(({ encoding }) => encoding.color?.scale?.range).find(Boolean);
  const entries = usermeta.legend.map((label, place) => {
    const className = `dot c${data("charts").colours.indexOf(colours[place])}`;
    return create("bdi", {}, create("i", { className }), label);
  });
  return create("p", { className: "legend" }, ...entries);
}

const pointsIn = (node) =>
  node.name === "pointed_marks"
    ? node.items.filter((item) => item.defined !== false && item.datum.threshold !== null)
    : (node.items ?? []).flatMap(pointsIn);

const EMBEDDING = { mode: "vega-lite", actions: false, tooltip: false, renderer: "svg", logLevel: 1 };

// The new chart is drawn out of sight and swapped in, so that nothing flickers or jumps.
async function draw(element) {
  const inputs = inputsOf(element);
  const key = JSON.stringify(inputs);
  const chart = charts.get(element) ?? charts.set(element, {}).get(element);
  if (chart.key === key) return;
  chart.key = key;
  const holder = create("div");
  const { view } = await vegaEmbed(holder, wholeSpec(inputs), EMBEDDING);
  view.finalize(); // it is only a picture from here on
  if (chart.key !== key) return;
  const svg = holder.querySelector("svg");
  element.replaceChildren(svg, legendOf(inputs.spec));
  const [left, top] = view.origin().map((offset) => offset + view.padding().left);
  const { tooltip } = inputs.spec.usermeta;
  Object.assign(chart, { svg, view, left, top, tooltip, points: pointsIn(view.scenegraph().root) });
}

// Put a shape on a chart, in the coordinates of its axes' box; without attributes, take it away.
function overlay(chart, name, tag, attributes) {
  chart.svg.querySelector(`.${name}`)?.remove();
  if (!attributes) return;
  const shape = document.createElementNS(chart.svg.namespaceURI, tag);
  const all = { ...attributes, class: name, transform: `translate(${chart.left},${chart.top})` };
  for (const [key, value] of Object.entries(all)) shape.setAttribute(key, value);
  chart.svg.append(shape);
}

function placeOf(event, chart) {
  const place = new DOMPoint(event.clientX, event.clientY).matrixTransform(
    chart.svg.getScreenCTM().inverse(),
  );
  return { x: place.x - chart.left, y: place.y - chart.top };
}

const isInView = ({ view }, { x, y }) =>
  x > -1 && y > -1 && x < view.width() + 1 && y < view.height() + 1;

// On a timeline or a histogram the place across counts most. Where curves overlap, the chosen one wins.
function nearestPoint(chart, { x, y }) {
  let [nearest, least] = [undefined, Infinity];
  for (const point of chart.points) {
    const centre = point.x + (point.width ?? 0) / 2;
    const upward = (point.y - y) * ("fnr" in point.datum ? 1 : 0.1);
    const distance =
      Math.hypot(centre - x, upward) - (point.datum.model === $("#model")?.value ? 1 : 0);
    if (distance < least && isInView(chart, point))
      [nearest, least] = [{ ...point, x: centre }, distance];
  }
  return nearest;
}

function showTooltip(chart, point, event) {
  const [box, locale] = [$("#tooltip"), chart.view.locale()];
  const lines = chart.tooltip.flatMap(({ field, title, type, format }) => {
    const value = point.datum[field];
    const formatter =
      { temporal: locale.utcFormat, quantitative: locale.format }[type]?.(format) ?? String;
    const cell = (text) => create("bdi", {}, text);
    return value === null || value === undefined ? [] : [cell(title), cell(formatter(value))];
  });
  box.replaceChildren(...lines);
  box.hidden = false;
  const above = event.clientY + box.offsetHeight + 30 > innerHeight;
  const widest = document.documentElement.clientWidth - box.offsetWidth - 4;
  box.style.left = `${scrollX + clamp(event.clientX + 14, 4, widest)}px`;
  box.style.top = `${event.pageY + (above ? -box.offsetHeight - 16 : 16)}px`;
  overlay(chart, "spot", "circle", { cx: point.x, cy: point.y, r: 4 });
}

function hideTooltip() {
  $("#tooltip").hidden = true;
  $$(".spot").forEach((spot) => spot.remove());
}
