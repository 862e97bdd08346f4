import { join } from 'node:path';
import { settings, type Setting } from '@memlane/topology';
import { format, resolveConfig } from 'prettier';
import { root, type Generated } from './repository.js';

const path = 'docs/settings.md';

const code = (text: string | null): string => (text === null ? '' : `\`${text}\``);
const prose = (text: string): string => text.replace(/[|<*]/g, '\\$&');

const rowOf = ({ variable, option, default: fallback, type }: Setting): string =>
  `| ${[code(variable), code(option), code(fallback), prose(type)].join(' | ')} |`;

const meaningOf = ({ variable, help }: Setting): string => `- ${code(variable)}: ${prose(help)}`;

const page = `
<!-- Made by \`npm run docs\`, from topology's \`settings\` and scripts/docs/src/settings-page.ts. -->

# Settings

An option of \`createContext\` overrides its variable, which overrides the default. Variables are read
when a context is created, and \`memlane info\` shows the values in force.

| Variable | Option in \`Config\` | Default | The variable takes |
| - | - | - | - |
${settings.map(rowOf).join('\n')}

${settings.map(meaningOf).join('\n')}

As options, times are in milliseconds, sizes are in bytes, names are an array, \`yes\` and \`no\` are
booleans, and \`all\` and \`none\` are \`null\`. These two are equivalent:

\`\`\`sh
MEMLANE_TRANSPORTS=shm MEMLANE_OPEN_TIMEOUT=2s MEMLANE_STAGING_BYTES=16m node server.js
\`\`\`

\`\`\`js
import { createContext } from 'memlane';

const context = createContext({ transports: ['shm'], openTimeout: 2000, stagingBytes: 16 << 20 });
\`\`\`

- A bad value or a misspelt option is \`INVALID_PARAM\`. An unknown \`MEMLANE_*\` variable gets one
  warning, with the nearest name.
- An empty variable counts as unset. Blanks and quotes around a value are dropped.
- Every unit of size is binary, and a time with no unit is in milliseconds.
- \`transports\` names [domains](../packages/transport/README.md#domains). A domain that shares memory
  also opens the domains that allocate it: \`cuda_ipc\` opens \`cuda_copy\`, \`ze_ipc\` opens \`ze_copy\`, and
  \`ucx\` opens both, and an \`shm\` that shares nothing.
- Python reads only \`MEMLANE_SOCKET_DIR\`.
`;

export async function settingsPage(): Promise<Generated> {
  const filepath = join(root, path);
  return { path, text: await format(page, { ...(await resolveConfig(filepath)), filepath }) };
}
