// The report's data, as page_data.cpp writes it. A moment is the state after so many events.

/**
 * @typedef {{question: string, sentences: string[], verbatim: string, table?: string[][]}} Answer
 * @typedef {{name: string, bytes: number, blocks: number, frames: string[], stacks: Holder[]}} Holder
 * @typedef {{name: string, levels: number[], bytes: number, step_bytes: number}} Rise
 * @typedef {{size: number, lifetime: number, blocks: number, bytes: number}} Cohort
 *
 * @typedef {object} Holdings
 * @property {number} moment
 * @property {number} bytes
 * @property {number} blocks
 * @property {Holder[]} tags
 * @property {Holder[]} sites
 * @property {Holder[]} sizes
 * @property {Holder[]} streams
 *
 * @typedef {object} Timeline
 * @property {number[]} moments
 * @property {(number|null)[]} microseconds
 * @property {number[]} live
 * @property {(number|null)[]} own
 * @property {(number|null)[]} forebay
 * @property {(number|null)[]} own_overflow
 * @property {(number|null)[]} overflow
 *
 * @typedef {object} AddressMap
 * @property {number} bytes
 * @property {number} largest_hole
 * @property {[offset: number, bytes: number, address: string][]} segments
 * @property {[gap: number, span: number, free: number, blocks: number, lasts: number, holder: number][]} pieces
 *
 * @typedef {object} Report
 * @property {number} format_version
 * @property {string} forebay_version
 * @property {string} trace
 * @property {string} format
 * @property {string} device
 * @property {number} rows
 * @property {number} steps
 * @property {number} streams
 * @property {number} peak_live_bytes
 * @property {number} peak_moment
 * @property {number|null} own_peak_reserved_bytes
 * @property {number} own_peak_overflow_bytes
 * @property {number|null} failed_request_bytes
 * @property {number|null} capacity_bytes
 * @property {boolean} completed
 * @property {number} rows_played
 * @property {number} peak_reserved_bytes
 * @property {number} peak_overflow_bytes
 * @property {number|null} shortfall_bytes
 * @property {string} headline
 * @property {Record<string, Answer>} answers
 * @property {string[]} assumptions
 * @property {Timeline} timeline
 * @property {Holdings} at_peak
 * @property {Holdings|null} at_failure
 * @property {{first: number, moments: number[], own: (AddressMap|null)[], forebay: AddressMap[], holders: string[]}} maps
 * @property {Cohort[]} cohorts
 * @property {{judged: boolean, in_steps: boolean, is_leak: boolean, steps_from: "marks"|"period"|"stretches", total: Rise|null, holders: Rise[]}} growth
 */

/**
 * @param {string} base64 deflated JSON
 * @returns {Promise<Report>}
 */
export function unpack(base64) {
  const bytes = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
  const inflated = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(inflated).json();
}

/**
 * @param {Report} report
 * @returns {[string, Holdings][]} the moments that matter, the most important first
 */
export function landmarks({ at_failure, at_peak }) {
  const peak = ["At the peak", at_peak];
  return at_failure ? [["At the failure", at_failure], peak] : [peak];
}
