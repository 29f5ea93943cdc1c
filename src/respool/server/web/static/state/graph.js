// Lays out a timeline and its forks as lanes, newest first. The line that the session is on has the first lane.

/** @import { TimelineRow } from "../lib/types.js" */

/**
 * @typedef {{id: string, title: string | null, parent: number}} Fork
 * @typedef {{id: string, parentId?: string, lane: number, row?: TimelineRow, fork?: Fork}} Point
 */

/**
 * @param {TimelineRow[]} rows Oldest first.
 * @param {Fork[]} forks
 * @returns {Point[]} A point comes before its parent.
 */
export function layOut(rows, forks) {
  /** @type {Point[]} */
  const points = rows.flatMap((row, index) => [
    { id: `${index}`, parentId: row.parent?.toString(), lane: 0, row },
    ...forks
      .filter((fork) => fork.parent === index)
      .map((fork) => ({ id: fork.id, parentId: `${index}`, lane: 0, fork })),
  ]);
  const ordered = points.reverse();
  /** @type {(string | undefined)[]} For each lane, the point that its line is heading for. */
  let lanes = ["the session’s own line"];
  for (const point of ordered) {
    if (!point.row?.on_path) {
      const continued = lanes.indexOf(point.id);
      point.lane = continued > 0 ? continued : [...lanes, undefined].indexOf(undefined);
    }
    lanes = lanes.map((heading) => (heading === point.id ? undefined : heading));
    if (point.lane) lanes[point.lane] = point.parentId;
  }
  return ordered;
}
