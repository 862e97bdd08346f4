// Builds wrapper.cc against the libucp that this process has loaded.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

let wrapper;

function build() {
  const [real] = /\/.*\/libucp\.so.*$/m.exec(readFileSync('/proc/self/maps', 'utf8'));
  const folder = mkdtempSync(join(tmpdir(), 'memlane-ucx-'));
  process.on('exit', () => rmSync(folder, { recursive: true }));
  const [source, output] = [new URL('wrapper.cc', import.meta.url), join(folder, 'wrapper.so')];
  const linking = ['-Wl,--no-as-needed', real, `-Wl,-rpath,${dirname(real)}`, '-ldl'];
  execFileSync(
    process.env.CXX ?? 'g++',
    ['-shared', '-fPIC', '-Wall', '-o', output, fileURLToPath(source), ...linking],
    { env: { ...process.env, LD_PRELOAD: '' } },
  );
  return output;
}

/** The variables with which a child's UCX has one of the behaviours in wrapper.cc. */
export const ucxThat = (behaviour) => ({
  MEMLANE_UCX_LIBRARY: (wrapper ??= build()),
  STAND_IN_UCX: behaviour,
});
