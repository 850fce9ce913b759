// The top of the page: the file, the main figures and the answers.

import { byId, make, styled } from "./dom.js";
import { counted, size } from "./format.js";

/**
 * @param {import("./data.js").Report} report
 * @returns {HTMLElement[]}
 */
function mainFigures(report) {
  const replay = report.completed ? "Forebay's replay reserves" : "Forebay's replay runs out at";
  return [
    ["live", "Peak live", report.peak_live_bytes],
    ["own", "Its own allocator reserved", report.own_peak_reserved_bytes],
    ["forebay", replay, report.peak_reserved_bytes],
    ["own_overflow", "The run overflowed", report.own_peak_overflow_bytes || null],
    ["overflow", "The replay overflows", report.peak_overflow_bytes || null],
    ["muted", "Capacity", report.capacity_bytes],
    ["alarm", "Failed request", report.failed_request_bytes],
    ["alarm", "Short by at least", report.shortfall_bytes || null],
  ]
    .filter(([, , bytes]) => bytes !== null)
    .map(([name, label, bytes]) =>
      styled(make("div", make("dt", label), make("dd", size(bytes))), "--colour", `var(--${name})`),
    );
}

/**
 * @param {import("./data.js").Answer} answer
 * @returns {HTMLElement}
 */
function answerCard({ question, sentences, verbatim, table = [] }) {
  const paragraph = (text) => make("p", text.replace(/(?<=\d) (?=[KMGT]iB)/g, "\u00a0"));
  const card = make("div.answer", make("h2", question), ...sentences.map(paragraph));
  if (table.length > 0) {
    const row = (cells, i) => make("tr", ...cells.map((cell) => make(i ? "td" : "th", cell)));
    card.append(make("div.scrolls", make("table", ...table.map(row))));
    card.classList.add("wide");
  }
  if (verbatim.includes("\n")) {
    card.append(make("details.note", make("summary", "The full message"), make("pre", verbatim)));
  } else if (verbatim) {
    card.append(make("pre", verbatim));
  }
  return card;
}

/** @param {import("./data.js").Report} report */
export function showVerdict(report) {
  const name = report.trace.split("/").at(-1);
  document.title = `${name} · Forebay report`;
  const facts = [
    name,
    report.format,
    report.device && `device ${report.device}`,
    counted(report.rows, "event"),
    report.steps && counted(report.steps, "step"),
    counted(report.streams, "stream"),
  ];
  byId("source").append(facts.filter(Boolean).join(" · "));
  byId("headline").textContent = report.headline;
  byId("figures").append(...mainFigures(report));
  byId("answers").append(...Object.values(report.answers).map(answerCard));
  byId("assumptions").append(...report.assumptions.map((text) => make("li", text)));
  byId("made-by").append(
    `Made by Forebay ${report.forebay_version}. Report format ${report.format_version}.`,
  );
}
