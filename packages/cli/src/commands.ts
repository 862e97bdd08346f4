import type { Command } from './command.js';
import { demoCommand } from './demo/command.js';
import { infoCommand } from './info/command.js';
import { perfCommand } from './perf/command.js';
import { psCommand } from './ps/command.js';
import { shareCommand } from './share/command.js';

export const commands: readonly Command[] = [
  infoCommand,
  psCommand,
  demoCommand,
  shareCommand,
  perfCommand,
];
