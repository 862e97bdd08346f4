import { invalidValue, MemlaneError } from '@memlane/topology';
import { Stack } from '@memlane/transport/internal';
import { Blocks } from '../memory/blocks.js';

/** The most tensors in one stack, which bounds the table that each launch uploads. */
const maxParts = 1 << 16;

/**
 * Block `i` of the result is block `i` of each of `series`, end to end. They may lie in different
 * memories. `at(i)` returns those blocks as an array.
 */
export function stackBlocks<Series extends Blocks<unknown>>(
  series: readonly Series[],
): Blocks<ReturnType<Series['at']>[]> {
  if (!Array.isArray(series) || series.length === 0)
    throw invalidValue('blocks', 'an array of at least one Blocks', series);
  checkPartCount(series.length);
  const members = Array.from(series as unknown[], (blocks, i) => {
    if (blocks instanceof Blocks) return blocks as Series;
    throw invalidValue(`blocks[${i}]`, 'what blocks() returns', blocks);
  });
  const stacks = members.map(({ stack }) => stack);
  const [{ count }] = stacks;
  const odd = stacks.findIndex((stack) => stack.count !== count);
  if (odd >= 0) {
    const message = `blocks[0] has ${count} blocks and blocks[${odd}] has ${stacks[odd].count}; stack equal numbers`;
    throw new MemlaneError('INVALID_PARAM', message);
  }
  checkPartCount(stacks.reduce((sum, { parts }) => sum + parts.length, 0));
  return Blocks.ofStack(
    Stack.join(stacks),
    (index) => members.map((blocks) => blocks.at(index) as ReturnType<Series['at']>),
    members.flatMap(({ slots }) => slots),
  );
}

function checkPartCount(count: number): void {
  if (count <= maxParts) return;
  throw new MemlaneError('LIMIT', `At most ${maxParts} tensors can be stacked, not ${count}`);
}
