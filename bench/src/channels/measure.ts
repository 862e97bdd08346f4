import type { Figure } from '../figures.js';
import { fromRoot, run, twoCpus } from '../programs.js';

const namePattern = /^(?:host\/|gpu\/)?(channel|socket|zeromq)\/([\w-]+)\/(\w+)(-two-cores)?$/;

/** Whether a figure's name is that of a trial of a channel, or of one of its peers. */
export const isChannelTrial = (name: string): boolean => namePattern.test(name);

export async function measureChannelTrial(name: string, isQuick: boolean): Promise<Figure> {
  const [, carrier, trial, variant, onTwoCores] = namePattern.exec(name) ?? [];
  const script = fromRoot('bench/dist/channels/trial.js');
  const command = [
    process.execPath,
    script,
    carrier,
    trial,
    variant,
    ...(isQuick ? ['--quick'] : []),
  ];
  const [program, ...args] = onTwoCores ? ['taskset', '-c', twoCpus(), ...command] : command;
  return { seconds: Number(await run(program, args)) };
}
