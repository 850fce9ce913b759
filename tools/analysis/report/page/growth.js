// The holders whose memory keeps rising.

import { byId, make, styled } from "./dom.js";
import { percent, size } from "./format.js";

const STEP_NOTES = {
  marks: "The bars are evenly spread steps.",
  period: "The steps are not marked, so the bars are rounds in which the same allocations repeat.",
  stretches:
    "The steps are not marked, and nothing repeats exactly, so the bars are equal stretches.",
};

/**
 * @param {import("./data.js").Rise} rise
 * @returns {HTMLElement}
 */
function riseRow({ name, levels, bytes, step_bytes }) {
  const [least, most] = [Math.min(...levels), Math.max(...levels)];
  const bars = levels.map((level) =>
    styled(make("span"), "height", percent(level - least, most - least)),
  );
  return make(
    "div.row",
    name ? make("span", name) : make("b", "All live memory"),
    make("span.lows", ...bars),
    make("b", `+${size(bytes)}`),
    make("span", step_bytes ? `${size(step_bytes)} a step` : `to ${size(levels.at(-1))}`),
  );
}

/**
 * @param {import("./data.js").Report["growth"]} growth
 * @returns {string}
 */
function growthNote({ judged, in_steps, steps_from, total, holders }) {
  if (!total && holders.length === 0) {
    return judged ? "Nothing keeps growing in this file." : "The file is too short to tell.";
  }
  const doubt = " What builds up within one forward pass looks the same as a leak.";
  return STEP_NOTES[steps_from] + (in_steps ? "" : doubt);
}

/** @param {import("./data.js").Report} report */
export function showGrowth({ growth }) {
  byId("growth-note").append(growthNote(growth));
  byId("rises").append(...[growth.total, ...growth.holders].filter(Boolean).map(riseRow));
}
