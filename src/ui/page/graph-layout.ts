import { Graph, layout } from '@dagrejs/dagre';
import type { EdgeStatus } from '../status.ts';

export const CARD = { width: 184, height: 88 };
/** Enough for a letter of an edge's label. */
const LETTER = { width: 6.5, height: 14 };

interface Point {
  readonly x: number;
  readonly y: number;
}

export interface GraphLayout {
  readonly width: number;
  readonly height: number;
  /** The top left corner of each card, in the order of the ids. */
  readonly cards: readonly Point[];
  readonly edges: readonly { readonly path: string; readonly label: string; readonly labelAt: Point }[];
}

/** From left to right if that fits the width, and else from top to bottom. */
export function layOut(ids: readonly string[], edges: readonly EdgeStatus[], width: number): GraphLayout {
  const across = arrange(ids, edges, 'LR');
  if (across.width <= width) return across;
  const down = arrange(ids, edges, 'TB');
  return down.width < across.width ? down : across;
}

function arrange(ids: readonly string[], edges: readonly EdgeStatus[], rankdir: 'LR' | 'TB'): GraphLayout {
  const graph = new Graph({ multigraph: true }).setGraph({
    rankdir,
    nodesep: 14,
    ranksep: 44,
    marginx: 2,
    marginy: 2,
  });
  // The library keeps nodes as properties, so users' names stay out of it.
  const nameOf = (id: string): string => `node ${ids.indexOf(id)}`;
  const cards = ids.map((id) => {
    const card = { ...CARD, x: 0, y: 0 };
    graph.setNode(nameOf(id), card);
    return card;
  });
  const lines = edges.map(({ from, to, port }, index) => {
    const size = port ? { width: port.length * LETTER.width, height: LETTER.height } : {};
    const line = { ...size, labelpos: 'c', x: 0, y: 0, points: [] as Point[] };
    graph.setEdge(nameOf(from), nameOf(to), line, `edge ${index}`);
    return line;
  });
  layout(graph);
  const { width, height } = graph.graph() as { width: number; height: number };
  return {
    width,
    height,
    cards: cards.map(({ x, y }) => ({ x: x - CARD.width / 2, y: y - CARD.height / 2 })),
    edges: lines.map((line, index) => {
      const { from, to, port } = edges[index]!;
      const [start, end] = [from, to].map((id) => cards[ids.indexOf(id)]!);
      const points = [
        sideOf(start!, rankdir, 1),
        ...line.points.slice(line.width ? 1 : 2, line.width ? -1 : -2),
        sideOf(end!, rankdir, -1),
      ];
      return { path: curveThrough(points, rankdir), label: port, labelAt: line };
    }),
  };
}

/** The middle of the side by which edges leave a card, or with -1 enter it. */
function sideOf({ x, y }: Point, rankdir: 'LR' | 'TB', sign: 1 | -1): Point {
  return rankdir === 'LR' ? { x: x + (sign * CARD.width) / 2, y } : { x, y: y + (sign * CARD.height) / 2 };
}

function curveThrough(points: readonly Point[], rankdir: 'LR' | 'TB'): string {
  const steps = points.map(({ x, y }, index) => {
    const before = points[index - 1];
    if (!before) return `M${x},${y}`;
    const [midX, midY] = [(before.x + x) / 2, (before.y + y) / 2];
    return rankdir === 'LR'
      ? `C${midX},${before.y} ${midX},${y} ${x},${y}`
      : `C${before.x},${midY} ${x},${midY} ${x},${y}`;
  });
  return steps.join(' ');
}
