// Lays out checkpoints and forks as lanes, newest first. The line that the session is on has the first lane.

/** @import { Checkpoint } from "../lib/types.js" */

/**
 * @typedef {{id: string, title: string | null, checkpoint_id: string}} Fork
 * @typedef {{id: string, parentId?: string, lane: number, checkpoint?: Checkpoint, fork?: Fork}} Point
 */

/**
 * @param {Checkpoint[]} checkpoints Oldest first.
 * @param {{parents: Record<string, string>, forks: Fork[]}} tree
 * @returns {Point[]} A point comes before its parent.
 */
export function layOut(checkpoints, { parents, forks }) {
  const known = new Set(checkpoints.map((each) => each.id));
  /** @type {Point[]} */
  const points = checkpoints.flatMap((checkpoint) => [
    {
      id: checkpoint.id,
      parentId: known.has(parents[checkpoint.id]) ? parents[checkpoint.id] : undefined,
      lane: 0,
      checkpoint,
    },
    ...forks
      .filter((fork) => fork.checkpoint_id === checkpoint.id)
      .map((fork) => ({ id: fork.id, parentId: checkpoint.id, lane: 0, fork })),
  ]);
  const ordered = parentsFirst(points).reverse();
  /** @type {(string | undefined)[]} For each lane, the point that its line is heading for. */
  let lanes = ["the session’s own line"];
  for (const point of ordered) {
    if (!point.checkpoint?.on_path) {
      const continued = lanes.indexOf(point.id);
      point.lane = continued > 0 ? continued : [...lanes, undefined].indexOf(undefined);
    }
    lanes = lanes.map((heading) => (heading === point.id ? undefined : heading));
    if (point.lane) lanes[point.lane] = point.parentId;
  }
  return ordered;
}

/** In the given order, except that a point waits for a parent that was made after it. @param {Point[]} points */
function parentsFirst(points) {
  const left = new Map(points.map((point) => [point.id, point]));
  /** @param {Point | undefined} point @returns {Point[]} */
  const take = (point) =>
    point && left.delete(point.id) ? [...take(left.get(point.parentId ?? "")), point] : [];
  return points.flatMap(take);
}
