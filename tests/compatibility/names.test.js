// Every name that the release exported is still there. The names are read from its build.
import { cpSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect } from 'chai';
import * as surfaces from './support/surfaces.js';
import { needsTypeScript } from './support/typescript.js';
import { checkout, describeWithRelease, release } from './support/versions.js';

const blocksTypes = 'packages/protocol/dist/memory/blocks.d.ts';

/**
 * To show that each check can fail, it is also run on a copy of the release in which `edits` have
 * renamed something. Each edit is `[file, text, replacement]`, and `lost` is what must be missed.
 */
const checks = {
  "run-time exports, the addon's functions and the error codes": {
    surface: surfaces.runTimeExports,
    edits: [
      ['packages/topology/dist/index.js', ' parseSize }', ' parseSize as gone }'],
      ['packages/topology/dist/errors.js', "'TIMED_OUT'", "'GONE'"],
      ['native/dist/index.js', '= load();', '= (({ hostPort, ...rest }) => rest)(load());'],
    ],
    lost: [
      'memlane/topology typeof parseSize is function',
      'memlane/topology typeof errorCodes has TIMED_OUT',
      '@memlane/topology typeof parseSize is function',
      '@memlane/topology typeof errorCodes has TIMED_OUT',
      '@memlane/native typeof native has hostPort',
    ],
  },
  'declared types, members, options and choices': {
    surface: surfaces.declarations,
    usesTypeScript: true,
    edits: [
      ['native/dist/ze.d.ts', 'export type ZeLedger', 'export {}; type ZeLedger'],
      ['native/dist/host.d.ts', "'copy-on-write'", "'gone'"],
      ['packages/transport/dist/core/segments.d.ts', ' reserve(', ' protected reserve('],
      ['packages/transport/dist/domain/network.d.ts', 'readonly port:', 'readonly gone:'],
      [blocksTypes, 'class Blocks ', "class Blocks<Block = Omit<Region, 'address'>> "],
      [blocksTypes, 'at(index: number): Region', 'at(index: number): Block'],
    ],
    lost: [
      '@memlane/native ZeLedger',
      "@memlane/native Addon.mapHost(2) 'copy-on-write'",
      'memlane/transport Pairs.addTo(0).reserve',
      'memlane/transport NativeAccess.port',
      'memlane Blocks.at().address',
    ],
  },
  'methods and accessors of classes at run time': {
    surface: surfaces.classMembers,
    usesTypeScript: true,
    edits: [['packages/protocol/dist/memory/counter.js', ' waitSync(', ' gone(']],
    lost: ['memlane Counter.waitSync', '@memlane/protocol Counter.waitSync'],
  },
  "Python's names, members and parameters": {
    surface: surfaces.python,
    edits: [
      ['packages/python/src/memlane/_share.py', 'def is_over(', 'def gone('],
      ['packages/python/src/memlane/_counter.py', 'def wait(self, at_least', 'def wait(self, gone'],
      ['packages/python/src/memlane/_errors.py', 'self.message = ', 'self.gone = '],
    ],
    lost: [
      'Share.is_over',
      'Counter.wait(1: at_least)',
      'Counter.wait(at_least=)',
      'MemlaneError.message',
    ],
  },
  'subcommands and flags': {
    surface: surfaces.command,
    edits: [
      ['packages/cli/dist/perf/command.js', "quick: 'boolean'", "gone: 'boolean'"],
      ['packages/cli/dist/demo/command.js', "name: 'demo'", "name: 'gone'"],
    ],
    lost: ['perf --quick', 'demo --help'],
  },
  'fields of `memlane info --json`': {
    surface: surfaces.infoFields,
    edits: [
      [
        'packages/cli/dist/info/command.js',
        '(survey, null',
        "(survey, (k, v) => (k === 'ipc' ? undefined : v)",
      ],
    ],
    lost: ['info.domains[].capabilities.ipc'],
  },
  'settings and MEMLANE_* variables': {
    surface: surfaces.settings,
    edits: [['packages/topology/dist/config/settings.js', 'MEMLANE_SPIN_TIME', 'MEMLANE_GONE']],
    lost: ['MEMLANE_SPIN_TIME sets spinTime', 'MEMLANE_SPIN_TIME is read'],
  },
  'names in the device headers': {
    surface: surfaces.headers,
    edits: [
      ['packages/protocol/dist/include/memlane/device.cuh', 'u64 counter_read(', 'u64 gone('],
      ['packages/protocol/dist/include/memlane/device.cuh', 'gap = 5', 'gap = 9'],
      ['packages/protocol/dist/include/memlane/element.cuh', 'bool is_gap(', 'bool gone('],
    ],
    lost: [
      'memlane::counter_read',
      'memlane::status::gap = 5',
      'memlane::transport::Element::is_gap',
    ],
  },
};

describeWithRelease('names', () => {
  for (const [title, { surface, usesTypeScript }] of Object.entries(checks)) {
    it(`keeps all ${title}`, async function () {
      if (usesTypeScript) needsTypeScript(this);
      const { found, missing } = await surface(checkout);
      expect(missing, `missing:\n${missing.join('\n')}\n`).to.have.lengthOf(0);
      expect(found).to.have.lengthOf.above(10);
    });
  }

  it('does not take an unknown flag for one that the checkout accepts', async () => {
    expect(await surfaces.accepts(checkout, ['info --never-released'])).to.deep.equal([false]);
  });

  describe('in a copy of the release with some renamed', () => {
    const damaged = {};

    before(() => {
      damaged.root = realpathSync(mkdtempSync(join(tmpdir(), 'memlane-')));
      const filter = (path) => !path.endsWith('__pycache__');
      cpSync(release.root, damaged.root, { recursive: true, verbatimSymlinks: true, filter });
      for (const [file, text, replacement] of Object.values(checks).flatMap(({ edits }) => edits)) {
        const before = readFileSync(join(damaged.root, file), 'utf8');
        expect(before.includes(text), `${file} has ${text}`).to.equal(true);
        writeFileSync(join(damaged.root, file), before.replace(text, replacement));
      }
    });
    after(() => rmSync(damaged.root, { recursive: true }));

    for (const [title, { surface, usesTypeScript, lost }] of Object.entries(checks)) {
      it(`misses exactly those ${title}`, async function () {
        if (usesTypeScript) needsTypeScript(this);
        expect((await surface(damaged)).missing).to.have.members(lost);
      });
    }
  });
});
