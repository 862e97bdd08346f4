import { execFileSync } from 'node:child_process';
import {
  cpSync,
  mkdirSync,
  mkdtempSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect } from 'chai';
import { afterTest } from '../../tests/support/cleanup.js';
import { withoutGpu } from '../../tests/support/driver.js';

const inPackage = (path) => new URL(`../${path}`, import.meta.url);

describe('the addon', () => {
  it('loads and works with no GPU, and says why CUDA is missing each time', () => {
    const program = `
      import { readFileSync } from 'node:fs';
      import { native } from '${inPackage('dist/index.js')}';
      globalThis.pages = native.mapHost(native.createSharedMemory(8), 8, 'read-write');
      const { address } = pages;
      native.counterAdd(address, 7n);
      const sum = Number(native.counterLoad(address));
      const hasDriver = readFileSync('/proc/self/maps', 'latin1').includes('libcuda');
      const errors = [1, 2].map(() => {
        try {
          return native.cudaDevices();
        } catch ({ source, code, message }) {
          return [source, code, message].join(' ');
        }
      });
      console.log(JSON.stringify({ sum, hasDriver, errors }));`;
    const output = execFileSync(process.execPath, ['--input-type=module', '--eval', program], {
      env: { ...process.env, ...withoutGpu },
    });
    const { sum, hasDriver, errors } = JSON.parse(output);
    expect({ sum, hasDriver }).to.deep.equal({ sum: 7, hasDriver: false });
    for (const error of errors) {
      expect(error).to.match(
        /^library LIBRARY_NOT_FOUND .*libcuda\.so\.1|^cuda CUDA_ERROR_NO_DEVICE cuInit/,
      );
    }
  });

  /** A copy of the package, as it is before its install script has run. */
  function unbuilt() {
    const folder = realpathSync(mkdtempSync(join(tmpdir(), 'memlane-')));
    afterTest(() => rmSync(folder, { recursive: true }));
    for (const file of ['package.json', 'dist'])
      cpSync(inPackage(file), join(folder, file), { recursive: true });
    symlinkSync(inPackage('../node_modules'), join(folder, 'node_modules'));
    const load = () => import(pathToFileURL(join(folder, 'dist/index.js')));
    const loadError = () =>
      load().then(
        () => expect.fail('it loaded'),
        ({ message }) => message,
      );
    return { folder, load, loadError };
  }

  it('says how to build it when it is missing', async () => {
    const { folder, loadError } = unbuilt();
    expect(await loadError())
      .to.include('has not been built')
      .and.include(`cd "${folder}/" && npm run install`);
  });

  it('says how to build it again when it does not load', async () => {
    const { folder, loadError } = unbuilt();
    mkdirSync(join(folder, 'build/Release'), { recursive: true });
    writeFileSync(join(folder, 'build/Release/memlane.node'), 'not a library');
    expect(await loadError())
      .to.include('does not load')
      .and.include('memlane.node: file too short')
      .and.include('npm run install');
  });

  it("takes this Node's prebuilt addon, and no other's", async () => {
    const withPrebuilt = (abi) => {
      const copy = unbuilt();
      const path = `prebuilds/linux-${process.arch}/memlane.abi${abi}.node`;
      cpSync(inPackage('build/Release/memlane.node'), join(copy.folder, path));
      return copy;
    };
    const abi = Number(process.versions.modules);
    expect((await withPrebuilt(abi).load()).native.mapHost).to.be.a('function');
    expect(await withPrebuilt(abi + 1).loadError()).to.include(
      `no prebuilt one for Node ${process.versions.node} on linux-${process.arch}`,
    );
  });

  it("says that it was bundled when its code is in another package's folder", async () => {
    const { folder, loadError } = unbuilt();
    writeFileSync(join(folder, 'package.json'), '{ "name": "application", "type": "module" }');
    expect(await loadError()).to.include('cannot be bundled');
  });
});
