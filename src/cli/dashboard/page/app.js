// Keeps the page in step with /api/state, and sends probes.

/** @import { Row, State } from "./api.d.ts" */
import { duration, element, grid, hardware, zoneItem } from "./grid.js";

const POLL_MS = { busy: 1000, idle: 10000 };

/** @type {Map<string | null, string>} */
const SIGN_IN_OUTCOMES = new Map([
  [
    "denied",
    "That account may not probe. It needs an allowed organisation, group or verified e-mail domain.",
  ],
  ["failed", "Signing in failed. Try again; the dashboard's log has the cause."],
]);

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} kind
 */
function byId(id, kind) {
  const found = document.getElementById(id);
  if (!(found instanceof kind)) throw new Error(`The page has no #${id}.`);
  return found;
}

/** @param {string} id */
const part = (id) => byId(id, HTMLElement);
const dialog = byId("detail", HTMLDialogElement);
const filter = byId("filter", HTMLInputElement);
const regionChoice = byId("region", HTMLSelectElement);

/** @type {State | undefined} */
let state;
/** The cell whose zones were opened last. */
let opened = { type: "", region: "" };
let pendingProbes = 0;
let lastPoll = 0;
let timer = 0;

/**
 * Leaves equal text alone, so that a screen reader does not announce it again.
 * @param {string} id
 * @param {string} text
 */
function say(id, text) {
  if (part(id).textContent !== text) part(id).textContent = text;
}

/** @param {unknown} error */
const reason = (error) => (error instanceof Error ? error.message : String(error));

/**
 * @param {string} path
 * @param {object} [body] Makes it a POST.
 * @returns {Promise<unknown>}
 */
async function call(path, body) {
  const headers = new Headers({ "Content-Type": "application/json" });
  const token = byId("token", HTMLInputElement).value.trim();
  if (body && state?.access.csrf_token) headers.set("X-CSRF-Token", state.access.csrf_token);
  else if (body && token) headers.set("Authorization", `Bearer ${token}`);
  const reply = await fetch(path, body && { method: "POST", headers, body: JSON.stringify(body) });
  const answer = await reply.json().catch(() => null);
  if (!reply.ok || !answer) throw new Error(answer?.error ?? `The reply had status ${reply.status}.`);
  return answer;
}

/** @param {{ type?: string, region?: string }} place */
function focusCell({ type, region }) {
  const cells = [...part("grids").querySelectorAll("button")];
  cells
    .find(({ dataset }) => dataset.type === type && dataset.region === region)
    ?.focus({ preventScroll: true });
}

/** @param {State} state */
function drawGrids(state) {
  const wanted = filter.value.trim().toLowerCase();
  const rows = state.instance_types.filter((row) =>
    `${row.instance_type} ${hardware(row)}`.toLowerCase().includes(wanted),
  );
  const grids = [...Map.groupBy(rows, (row) => row.cloud)].map(([cloud, rows]) => grid(cloud, rows));
  const nothing = wanted
    ? "No type matches the filter."
    : state.sweeping
      ? "Asking the clouds…"
      : "No answers yet.";
  const fresh = grids.length > 0 ? grids : [element("p", { class: "notice" }, nothing)];
  const old = [...part("grids").children];
  if (old.length === fresh.length && fresh.every((it, at) => it.isEqualNode(old[at] ?? null))) return;
  const focused = document.activeElement;
  const scrolls = old.map((it) => it.scrollLeft);
  part("grids").replaceChildren(...fresh);
  for (const [at, it] of fresh.entries()) it.scrollLeft = scrolls[at] ?? 0;
  if (focused instanceof HTMLElement && focused.dataset.type) focusCell(focused.dataset);
}

function drawDetail() {
  const row = state?.instance_types.find((row) => row.instance_type === opened.type);
  const zones = row?.regions.find((cell) => cell.region === opened.region)?.zones ?? [];
  say("detail-title", `${opened.type} in ${opened.region}`);
  part("zones").replaceChildren(
    ...(zones.length > 0 ? zones.map(zoneItem) : [element("li", {}, "Not asked yet.")]),
  );
}

/** @param {State} state */
function draw(state) {
  const { access, budget, refresh_every_seconds: every } = state;
  const mayProbe = access.token || access.user !== null;
  const shown = {
    probe: mayProbe,
    "probe-again": mayProbe,
    "token-field": access.token && access.user === null,
    "read-only": !access.token && !access.sign_in,
    "sign-in": access.sign_in && access.user === null,
    "sign-out": access.user !== null,
  };
  for (const [id, isShown] of Object.entries(shown)) part(id).hidden = !isShown;
  if (regionChoice.length === 1)
    regionChoice.append(...state.regions.map(({ region }) => new Option(region)));
  const summary = [
    state.sandbox ? "What the sandbox can launch, by region." : "What this account can launch, by region.",
    state.sweeping ? "Sweeping now…" : every && `Swept every ${duration(every)}.`,
  ];
  say("summary", summary.filter(Boolean).join(" "));
  say("user", access.user ?? "");
  say("problem", state.problem ?? "");
  say("budget", `Probes in the last hour: $${budget.spent.toFixed(2)} of $${budget.hourly.toFixed(2)}`);
  drawGrids(state);
  if (dialog.open) drawDetail();
}

async function poll() {
  const mine = ++lastPoll;
  clearTimeout(timer);
  try {
    const reply = /** @type {State} */ (await call("/api/state"));
    if (mine !== lastPoll) return;
    state = reply;
    draw(state);
  } catch (error) {
    if (mine !== lastPoll) return;
    say(
      "problem",
      `The dashboard does not answer, so these results are older than they say. ${reason(error)}`,
    );
  }
  timer = setTimeout(poll, pendingProbes > 0 || state?.sweeping ? POLL_MS.busy : POLL_MS.idle);
}

/**
 * @param {string} type
 * @param {string} region Empty for all.
 * @param {string} outlet The ID of the element that tells how it went.
 */
async function probe(type, region, outlet) {
  say(outlet, `Probing ${type}…`);
  pendingProbes += 1;
  const outcome = call("/api/probe", { instance_type: type, region: region || null }).then((reply) => {
    const row = /** @type {Row & { warnings: string[] }} */ (reply);
    const told = row.regions.map(
      (cell) => `${cell.status === "not_offered" ? "not offered" : cell.label} in ${cell.region}`,
    );
    return [`${row.instance_type}: ${told.join(", ")}.`, ...row.warnings].join(" ");
  }, reason);
  await poll();
  const text = await outcome;
  pendingProbes -= 1;
  await poll();
  say(outlet, text);
}

part("probe").addEventListener("submit", (event) => {
  event.preventDefault();
  probe(byId("type", HTMLInputElement).value.trim(), regionChoice.value, "message");
});
part("probe-again").addEventListener("click", () => probe(opened.type, opened.region, "detail-message"));
part("sign-out").addEventListener("click", () =>
  call("/auth/logout", {}).then(poll, (error) => say("message", reason(error))),
);
part("grids").addEventListener("click", ({ target }) => {
  const { type, region } = (target instanceof Element && target.closest("button")?.dataset) || {};
  if (type === undefined || region === undefined) return;
  opened = { type, region };
  say("detail-message", "");
  drawDetail();
  dialog.showModal();
});
dialog.addEventListener("close", () => focusCell(opened));
filter.addEventListener("input", () => state && drawGrids(state));

say("message", SIGN_IN_OUTCOMES.get(new URLSearchParams(location.search).get("sign_in")) ?? "");
history.replaceState(null, "", "/");
poll();
