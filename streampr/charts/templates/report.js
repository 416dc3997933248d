// Draws the charts, runs the threshold slider and, for a monitor, keeps the page up to date.

const MOST_STOPS = 1000;
const MOST_SVG_POINTS = 4000; // a canvas is quicker beyond this

const unpack = ({ length, columns }) =>
  Array.from({ length }, (_, row) =>
    Object.fromEntries(
      Object.entries(columns).map(([name, all]) => [name, Array.isArray(all) ? all[row] : all]),
    ),
  );

const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));
const ratio = (part, whole) => (whole ? part / whole : null);
const asNumber = (threshold) => Number(String(threshold).replace("∞", "Infinity"));

// Add to a threshold's two counts all that follows from them. The last row flags everything.
function withRates(row, { tp: positives, fp: negatives }) {
  const { tp, fp } = row;
  const [fn, tn] = [Math.max(positives - tp, 0), Math.max(negatives - fp, 0)];
  const [recall, flagged] = [ratio(tp, positives), ratio(tp + fp, positives + negatives)];
  const [fpr, fnr, precision] = [ratio(fp, negatives), ratio(fn, positives), ratio(tp, tp + fp)];
  const [f1, lift] = [ratio(2 * tp, 2 * tp + fp + fn), positives ? ratio(recall, flagged) : null];
  return { ...row, fn, tn, recall, flagged, fpr, fnr, precision, f1, lift };
}

function completeCurve(counts) {
  const rows = counts.map((row) => withRates(row, counts.at(-1)));
  // Where nothing is flagged precision is undefined, so the curve starts level with its first row.
  Object.assign(rows[0], { precision: rows[1].precision, lift: rows[1].lift });
  return rows;
}

// The slider's stops, lowest threshold first: observed scores, and the one to start at.
function stopsOf(curve, start) {
  if (!curve) return [];
  const observed = curve.slice(1).filter((row) => row.threshold !== start?.threshold);
  const size = Math.min(observed.length, MOST_STOPS - (start ? 1 : 0));
  const stride = (observed.length - 1) / Math.max(size - 1, 1);
  const stops = Array.from({ length: size }, (_, stop) => observed[Math.round(stop * stride)]);
  if (start) stops.push(withRates(start, curve.at(-1)));
  return stops.sort((a, b) => asNumber(a.threshold) - asNumber(b.threshold));
}

function inWords(name, stop) {
  const value = stop?.[name];
  if (name === "why") return stop ? (value ?? "") : "no rows";
  if (!stop) return "–";
  if (name === "threshold") return String(value);
  if (["tp", "fp", "tn", "fn"].includes(name)) {
    const digits = value < 1000 ? { maximumSignificantDigits: 4 } : { maximumFractionDigits: 1 };
    return value.toLocaleString("en-US", digits);
  }
  if (value !== null) return value > 0 && value < 0.01 ? value.toPrecision(2) : value.toFixed(3);
  return { precision: "none flagged", fpr: "no negatives" }[name] ?? "no positives";
}

// What the reader has chosen, which outlives a refresh.
const choice = { model: undefined, threshold: undefined };

function connectSlider(main, starts, curves, views) {
  const [select, slider] = [main.querySelector("#model"), main.querySelector("#slider")];
  let stops;

  function show() {
    const stop = stops[slider.value];
    for (const cell of main.querySelectorAll("[data-show]")) {
      cell.textContent = inWords(cell.dataset.show, stop);
    }
    slider.ariaValueText = inWords("threshold", stop);
    for (const view of views) view.data("chosen", stop ? [{ ...stop }] : []).runAsync();
  }

  function load() {
    const { model, start } = starts[select.selectedIndex];
    const curve = curves.find((rows) => rows[0].model === model);
    stops = stopsOf(curve, start);
    const wanted = asNumber(choice.threshold ?? start?.threshold);
    const place = stops.findIndex((stop) => asNumber(stop.threshold) >= wanted);
    slider.max = Math.max(stops.length - 1, 0);
    slider.value = place < 0 ? slider.max : place;
    slider.disabled = !stops.length;
    show();
  }

  select.onchange = () => {
    Object.assign(choice, { model: starts[select.selectedIndex].model, threshold: undefined });
    load();
  };
  slider.oninput = () => {
    choice.threshold = stops[slider.value].threshold;
    show();
  };
  const chosen = starts.findIndex(({ model }) => model === choice.model);
  if (chosen >= 0) select.selectedIndex = chosen;
  load();
}

// Draw everything in `main`. Returns its data, and a function that frees its charts.
async function draw(main) {
  const data = JSON.parse(main.querySelector("#data").textContent);
  const tables = Object.fromEntries(
    Object.entries(data.tables).map(([name, parts]) => [name, parts.map(unpack)]),
  );
  tables.curves = tables.curves?.map(completeCurve);
  const charts = new Map();

  function drawChart(element) {
    const spec = data.specs[element.dataset.chart];
    const rows = tables[spec.data.name].flat().map((row) => ({ ...row }));
    const fitted = { width: "container", autosize: { type: "fit-x", contains: "padding" } };
    const height = Math.min(spec.height, Math.round(element.clientWidth * 0.75));
    const renderer = rows.length > MOST_SVG_POINTS ? "canvas" : "svg";
    for (const { encoding } of element.clientWidth < 400 ? spec.layer : []) {
      if (encoding.color?.legend?.columns) encoding.color.legend.columns = 1; // two would be cut off
    }
    const whole = { ...spec, ...fitted, height, datasets: { [spec.data.name]: rows, chosen: [] } };
    return vegaEmbed(element, whole, { mode: "vega-lite", actions: false, config: data.theme, renderer });
  }

  async function drawVisible() {
    for (const element of main.querySelectorAll("[data-chart]")) {
      const name = element.dataset.chart;
      const folded = element.closest("details:not([open])");
      if (folded || charts.has(name)) continue;
      charts.set(name, drawChart(element));
      await pause(0); // lets the browser paint and scroll between charts
    }
    return Promise.all(charts.values());
  }

  main.addEventListener("toggle", drawVisible, true);
  await drawVisible();
  const ringed = data.starts.length ? await Promise.all([charts.get("pr"), charts.get("roc")]) : [];
  const views = ringed.map(({ view }) => view);
  if (views.length) connectSlider(main, data.starts, tables.curves, views);
  main.dataset.drawn = "";
  return { data, free: () => charts.forEach(async (chart) => (await chart).finalize()) };
}

// Draw the newer page out of sight and swap it in at once, so that nothing flickers or jumps.
async function replaceMain(html) {
  const old = document.querySelector("main");
  const next = new DOMParser().parseFromString(html, "text/html").querySelector("main");
  const twin = (element) => element.id && next.querySelector(`#${element.id}`);
  for (const details of old.querySelectorAll("details")) {
    // A banner that has changed colour has news, and opens as the monitor wrote it.
    if (twin(details)?.className === details.className) twin(details).open = details.open;
  }
  next.className = "next";
  old.after(next);
  const drawn = await draw(next).catch((error) => {
    next.remove();
    throw error;
  });
  const [left, top, focused] = [scrollX, scrollY, twin(document.activeElement)];
  for (const box of old.querySelectorAll(".scroll[id]")) {
    twin(box)?.scrollTo(box.scrollLeft, box.scrollTop);
  }
  next.className = "";
  old.remove();
  document.querySelector("#vg-tooltip-element")?.classList.remove("visible");
  scrollTo(left, top);
  if (focused) focused.focus({ preventScroll: true });
  return drawn;
}

// A swap would end a drag or close a menu. `:is` lets an older browser skip `:open`.
const readerIsBusy = () => document.querySelector("#slider:active, :is(#model:open)");

let page = await draw(document.querySelector("main"));
let shownHtml;
while (page.data.refreshSeconds && location.protocol.startsWith("http")) {
  await pause(page.data.refreshSeconds);
  if (document.hidden) continue;
  try {
    const response = await fetch(location.href, { cache: "no-store", signal: AbortSignal.timeout(30_000) });
    if (!response.ok) throw new Error(response.statusText);
    const html = await response.text();
    if (html !== shownHtml && !readerIsBusy()) {
      const newer = await replaceMain(html);
      page.free();
      [page, shownHtml] = [newer, html];
    }
    document.querySelector("#stale").hidden = true;
  } catch (error) {
    console.warn(error);
    document.querySelector("#stale").hidden = false;
  }
}
