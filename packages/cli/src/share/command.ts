import { createContext, type AllocateOptions, type Context } from '@memlane/protocol';
import { parseArguments } from '../arguments.js';
import type { Command } from '../command.js';
import { FileContent } from '../content/file.js';
import { unknownChoice, UsageError } from '../errors.js';
import { serve } from './serve.js';
import { serveTensors } from './serve-tensors.js';

/** The memory types that can be shared. */
const types = ['host', 'cuda', 'ze-device', 'ze-host'] as const;

export const shareCommand: Command = {
  name: 'share',
  summary: 'Load a file into GPU or host memory, and hold it for other processes',
  usage: `Usage: memlane share FILE [--type TYPE] [--device N] [--label TEXT]
       memlane share --tensors PATH [--name NAME] [--type TYPE] [--device N] [--label TEXT]

Loads FILE, prints a read-only key on stdout, and holds the memory until SIGINT or SIGTERM.
Importers are reported on stderr as they arrive and leave.

  --tensors PATH  Share a safetensors file, an index of shards or their folder as a tensor set.
                  SIGHUP loads it again and prints a new key; if that fails, the old key stays
  --name NAME     With --tensors, also publish each key under this name
  --type TYPE     One of ${types.join(', ')}. Default: GPU memory if there is a GPU
  --device N      The GPU's index, as listed by \`memlane info\`
  --label TEXT    Names the memory in \`memlane ps\``,

  async run(args) {
    const { flags, operands } = parseArguments(
      args,
      { type: 'string', device: 'string', tensors: 'string', name: 'string', label: 'string' },
      1,
    );
    const { tensors, name, label } = flags;
    if (tensors === undefined && name !== undefined)
      throw new UsageError('--name needs --tensors PATH');
    if (tensors === undefined && operands.length === 0)
      throw new UsageError('share needs a file: memlane share FILE');
    if (tensors !== undefined && operands.length > 0)
      throw new UsageError('share takes FILE or --tensors PATH, not both');
    const type = types.find((known) => known === flags.type);
    if (flags.type !== undefined && !type) throw unknownChoice('--type', flags.type, types);
    const index = flags.device === undefined ? undefined : deviceIndex(flags.device, type);

    const context = createContext();
    let file: FileContent | undefined;
    try {
      if (tensors !== undefined)
        return await serveTensors(context, tensors, name, {
          type,
          label,
          device: deviceAt(context, index),
        });
      file = FileContent.open(operands[0]);
      if (file.byteLength === 0)
        throw new Error(`${JSON.stringify(file.name)} is empty, so there is nothing to share`);
      return await serve(context, file, { type, label, device: deviceAt(context, index) });
    } finally {
      file?.close();
      context.release();
      await context.released;
    }
  },
};

function deviceIndex(text: string, type: string | undefined): number {
  if (type === 'host') throw new UsageError('--device names a GPU; leave it out with --type host');
  if (/^\d+$/.test(text)) return Number(text);
  throw new UsageError(
    `--device takes a number from \`memlane info\`, not ${JSON.stringify(text)}`,
  );
}

function deviceAt({ devices }: Context, index: number | undefined): AllocateOptions['device'] {
  if (index === undefined) return undefined;
  if (index < devices.length) return devices[index];
  const hint =
    devices.length > 0
      ? `the last is ${devices.length - 1}`
      : '`memlane info` says why there are none';
  throw new Error(`there is no device ${index}; ${hint}`);
}
