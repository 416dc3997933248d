// Keeps a monitor's page up to date, and says when it is not.

// Make `old` like `next`, keeping the nodes that can stay and so the reader's place, focus and folds.
function update(old, next) {
  if (old.nodeType !== Node.ELEMENT_NODE) return old.data === next.data || (old.data = next.data);
  if (next.dataset.digest && next.dataset.digest === old.dataset.digest) return;
  for (const name of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
    if (old.matches("input") || ["open", "data-drawn"].includes(name)) continue;
    if (next.hasAttribute(name)) old.setAttribute(name, next.getAttribute(name));
    else old.removeAttribute(name);
  }
  if (old.matches("[data-chart], [data-show]")) return; // scripts fill these
  const kind = (node) => `${node.nodeName} ${node.id} ${node.dataset?.chart} ${node.dataset?.show}`;
  const spare = Map.groupBy(old.childNodes, kind);
  const pairs = [...next.childNodes].map((node) => [spare.get(kind(node))?.shift(), node]);
  for (const unused of [...spare.values()].flat()) unused.remove();
  pairs.forEach(([kept, node], place) => {
    if (kept) update(kept, node);
    if (old.childNodes[place] !== kept || !kept)
      old.insertBefore(kept ?? node, old.childNodes[place] ?? null);
  });
}

let title = document.title;
let clockError = 0; // the server's clock less the reader's, in milliseconds
const picked = new Map(); // the menus that the reader has used

addEventListener("input", ({ target }) => {
  if (target.matches("select")) picked.set(target.id, target.value);
});
document.addEventListener("click", ({ target }) => {
  if (target.closest("[data-chart=pr], [data-chart=roc]")) picked.set("model", $("#model").value);
});

// The monitor's server leaves out the parts that the page has. Any other server sends them all.
async function refresh() {
  const have = $$("[data-digest]").map((part) => part.dataset.digest);
  const options = { cache: "no-store", signal: AbortSignal.timeout(30_000) };
  const response = await fetch(`${location.pathname}?have=${have.join()}`, options);
  if (!response.ok) throw new Error(response.statusText);
  clockError = Date.parse(response.headers.get("Date")) - Date.now() || 0;
  const next = new DOMParser().parseFromString(await response.text(), "text/html");
  // After an upgrade, the new page needs its own script.
  if (next.querySelector("#script").dataset.digest !== $("#script").dataset.digest)
    return location.reload();
  if ($("#slider:active, :is(select:open)")) return; // `:is` lets an older browser skip `:open`
  title = next.title;
  update($("main"), next.querySelector("main"));
  for (const [id, value] of picked) {
    const menu = document.getElementById(id);
    if ([...(menu?.options ?? [])].some((option) => option.value === value)) menu.value = value;
  }
  if (!document.hidden) await show();
}

function inUnits(seconds) {
  const [unit, length] = Object.entries({ day: 86400, hour: 3600, minute: 60 }).find(
    ([, each]) => seconds >= 2 * each,
  ) ?? ["second", 1];
  return `${Math.floor(seconds / length)} ${unit}s`;
}

function showAge(answering) {
  const live = data("live");
  const age = (Date.now() + clockError) / 1000 - live.published;
  const old = age > live.staleAfter;
  let advice = isServed
    ? "The monitor is stuck or has stopped."
    : "Reload the page; if this stays, the monitor has stopped.";
  if (!live.refresh) advice = "The monitor ran once, and ended.";
  const words = [
    old && `These figures were published ${inUnits(age)} ago.`,
    answering ? old && advice : "The monitor is not answering.",
  ];
  const text = words.filter(Boolean).join(" ");
  if ($("#stale").textContent !== text)
    Object.assign($("#stale"), { textContent: text, hidden: !text });
  document.title = text ? `(stale) ${title}` : title;
}

document.addEventListener("visibilitychange", show);

const isServed = location.protocol.startsWith("http");
if (!isServed && data("live")) showAge(true);
await show();
while (data("live")) {
  const answering = !isServed || (await refresh().then(() => true, console.warn));
  showAge(answering);
  await new Promise((resolve) =>
    setTimeout(resolve, 1000 * Math.min(data("live").refresh ?? 60, 60)),
  );
}
