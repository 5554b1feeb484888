// Turns the API's replies into elements. Text only ever enters the page as text nodes.

/** @import { Cell, Row, Zone } from "./api.d.ts" */

/** @type {Record<string, string>} */
const SIGNS = {
  available: "✓",
  no_capacity: "✕",
  quota: "▲",
  denied: "⊘",
  unsupported: "◇",
  error: "!",
  untested: "?",
  skipped: "»",
};

/** @type {Record<string, string>} */
const EVIDENCE = {
  reservation: "from a trial reservation",
  capacity_report: "from the capacity report",
  quota: "from the quota",
  offerings: "from the list of offerings",
};

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 * @param {(Node | string)[]} children
 */
export function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86400)} days`;
}

/** @param {number | null} seconds */
function age(seconds) {
  if (seconds === null) return "";
  return seconds < 60 ? "just now" : `${duration(seconds)} ago`;
}

/** @param {Cell | Zone} answer */
function status(answer) {
  const sign = SIGNS[answer.status ?? ""];
  const signs = sign ? [element("span", { class: "sign", "aria-hidden": "true" }, sign)] : [];
  return element("span", { class: "status" }, ...signs, answer.label);
}

/**
 * @param {Row} row
 * @param {Cell} cell
 */
function cellButton(row, cell) {
  const when = cell.probing ? "probing…" : age(cell.age_seconds) + (cell.stale ? ", stale" : "");
  const isDash = cell.status === "not_offered";
  const attributes = {
    type: "button",
    class: cell.stale ? "cell stale" : "cell",
    "data-status": cell.status ?? "",
    "data-type": row.instance_type,
    "data-region": cell.region,
    "aria-haspopup": "dialog",
    "aria-label": `${isDash ? "not offered" : cell.label} ${when}: ${row.instance_type} in ${cell.region}`,
  };
  return element("button", attributes, status(cell), " ", element("small", {}, when));
}

/** @param {Row} row */
export function hardware(row) {
  return row.accelerator ? `${row.accelerator_count} × ${row.accelerator}` : "";
}

/**
 * One cloud's types by its regions.
 * @param {string} cloud
 * @param {Row[]} rows
 */
export function grid(cloud, rows) {
  const name = cloud.toUpperCase();
  const headings = [name, ...(rows[0]?.regions ?? []).map((cell) => cell.region)];
  const head = element("tr", {}, ...headings.map((text) => element("th", { scope: "col" }, text)));
  const body = rows.map((row) =>
    element(
      "tr",
      {},
      element("th", { scope: "row" }, row.instance_type, element("small", {}, hardware(row))),
      ...row.regions.map((cell) => element("td", {}, cellButton(row, cell))),
    ),
  );
  const table = element("table", {}, element("thead", {}, head), element("tbody", {}, ...body));
  return element("section", { class: "grid", "aria-label": `${name} capacity`, "data-cloud": cloud }, table);
}

/** @param {Zone} zone */
export function zoneItem(zone) {
  return element(
    "li",
    { "data-status": zone.status },
    element("strong", {}, zone.zone ?? "Whole region"),
    " ",
    status(zone),
    element("p", {}, zone.detail ?? ""),
    element("small", {}, [age(zone.age_seconds), EVIDENCE[zone.evidence ?? ""]].filter(Boolean).join(", ")),
  );
}
