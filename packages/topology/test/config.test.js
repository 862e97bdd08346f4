import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';

import { configOptionNames, readConfig, settings } from '@memlane/topology';
import { expect } from 'chai';

import { runChild } from './support/child.js';
import { expectInvalidParam } from './support/invalid-param.js';

const variableOf = (option) => settings.find((setting) => setting.option === option).variable;

describe('readConfig', () => {
  it('has a default for everything', () => {
    const { copyThreads, ...rest } = readConfig({}, {});
    expect(copyThreads).to.be.within(1, 8);
    expect(rest).to.deep.equal({
      transports: null,
      retainPrimaryContext: true,
      socketDir: null,
      openTimeout: 10_000,
      peerTimeout: 10_000,
      ucxLibrary: null,
      spinTime: 1,
      stagingBytes: 64 * 2 ** 20,
      gpuStagingBytes: 512 * 2 ** 20,
    });
  });

  it('defaults copyThreads to half of the CPUs, from 1 to 8', () => {
    const { stdout } = runChild(`
      for (const cpus of [1, 2, 7, 16, 192]) {
        require('node:os').availableParallelism = () => cpus;
        require('node:module').syncBuiltinESMExports();
        console.log(String(memlane.readConfig().copyThreads));
      }`);
    expect(stdout.split('\n')).to.deep.equal(['1', '1', '3', '8', '8']);
  });

  it('prefers an option to a variable, unless it is undefined', () => {
    const env = { MEMLANE_SPIN_TIME: '3', MEMLANE_OPEN_TIMEOUT: '4', MEMLANE_TRANSPORTS: 'shm' };
    const config = readConfig({ spinTime: 0, openTimeout: undefined, transports: null }, env);
    expect(config).to.include({ spinTime: 0, openTimeout: 4, transports: null });
  });

  it("reads the process's environment by default", () => {
    const code = 'console.log(String(memlane.readConfig().openTimeout))';
    expect(runChild(code, { MEMLANE_OPEN_TIMEOUT: '2s' }).stdout).to.equal('2000');
  });

  it('keeps its own copy of a list', () => {
    const transports = ['shm'];
    const config = readConfig({ transports }, {});
    transports.push('ucx');
    expect(config.transports).to.deep.equal(['shm']);
  });

  for (const [option, value, spellings] of [
    ['retainPrimaryContext', true, ['y', 'Yes', '1', 'TRUE', 'on', '', ' ', '""']],
    ['retainPrimaryContext', false, ['N', 'no', '0', 'False', 'OFF', ' no\r', '"no"', "' no '"]],
    ['transports', ['shm', 'cuda_ipc'], ['shm,cuda_ipc', '"shm, cuda_ipc,"', 'shm cuda_ipc shm']],
    ['transports', null, ['all', 'ALL']],
    ['socketDir', '/run/My Lanes', ['/run/My Lanes', '"/run/My Lanes/"']],
    ['socketDir', join(process.cwd(), 'none'), ['./none']],
    ['socketDir', null, ['none', '']],
    ['openTimeout', 500, ['500', '500ms', '500 MS', '.5s', '0.5 sec']],
    ['openTimeout', 1100, ['1.1s']],
    ['spinTime', 0.2, ['200us', '200µs', '200 usec', '0.2', '200000ns']],
    ['spinTime', 0, ['0', '0s']],
    ['stagingBytes', 2 ** 20, ['1m', '1MiB', '"1 MB"', '1048576']],
    ['gpuStagingBytes', 2 ** 30, ['1g', '1 GiB', '"1024M"']],
    ['copyThreads', 64, ['64', ' 64 ']],
  ]) {
    it(`reads ${variableOf(option)}=${spellings[0]}`, () => {
      for (const text of spellings) {
        expect(readConfig({}, { [variableOf(option)]: text })[option], text).to.deep.equal(value);
      }
    });
  }

  for (const [variable, text, expected] of [
    ['MEMLANE_RETAIN_PRIMARY_CONTEXT', 'maybe', 'y/yes/1/true/on or n/no/0/false/off'],
    ['MEMLANE_TRANSPORTS', ',', 'comma-separated names, or all'],
    ['MEMLANE_OPEN_TIMEOUT', '2 days', 'a time such as 200us, 500ms or 2s'],
    ['MEMLANE_OPEN_TIMEOUT', '0', 'from 1 to 2147483647 milliseconds'],
    ['MEMLANE_OPEN_TIMEOUT', '2147484s', 'from 1 to 2147483647 milliseconds'],
    ['MEMLANE_SPIN_TIME', '-1', 'a time such as 200us, 500ms or 2s'],
    ['MEMLANE_STAGING_BYTES', '64', 'at least 1 MiB'],
    ['MEMLANE_STAGING_BYTES', 'lots', 'a size such as 4096, 64m or 1.5GiB'],
    ['MEMLANE_COPY_THREADS', '0', 'an integer from 1 to 64, or auto'],
    ['MEMLANE_COPY_THREADS', '65', 'an integer from 1 to 64, or auto'],
    ['MEMLANE_COPY_THREADS', '2.5', 'an integer from 1 to 64, or auto'],
    ['MEMLANE_LOG_LEVEL', 'loud', 'one of "silent", "error", "warn", "info", "debug"'],
  ]) {
    it(`refuses ${variable}=${text}`, () => {
      const message = `${variable} must be ${expected}, got "${text}"`;
      expectInvalidParam(() => readConfig({}, { [variable]: text }), message);
    });
  }

  for (const [options, message] of [
    [{ transports: 'shm' }, 'transports must be an array of names, or null, got "shm"'],
    [{ transports: ['shm', 1] }, 'transports[1] must be a string, got 1'],
    [{ retainPrimaryContext: 'no' }, 'retainPrimaryContext must be true or false, got "no"'],
    [{ socketDir: '' }, 'socketDir must be the path of a folder, or null, got ""'],
    [{ socketDir: 'a\0' }, 'socketDir must be the path of a folder, or null, got "a\\u0000"'],
    [{ spinTime: NaN }, 'spinTime must be a number from 0 to 2147483647 milliseconds, got NaN'],
    [{ spinTime: null }, 'spinTime must be a number from 0 to 2147483647 milliseconds, got null'],
    [{ stagingBytes: 4096 }, 'stagingBytes must be at least 1048576, got 4096'],
    [{ copyThreads: 1.5 }, 'copyThreads must be an integer from 1 to 64, got 1.5'],
    [{ spintime: 1 }, 'readConfig has no option "spintime"; did you mean "spinTime"?'],
    [null, 'the options of readConfig must be an object, got null'],
  ]) {
    it(`refuses ${inspect(options)}`, () =>
      expectInvalidParam(() => readConfig(options, {}), message));
  }

  it('ignores options that belong to the caller', () => {
    expect(readConfig({ domains: [], listen: true }, {})).to.have.all.keys(configOptionNames);
  });

  it('warns once about each unknown variable, without its value', () => {
    const { lines } = runChild('memlane.readConfig(); memlane.readConfig();', {
      MEMLANE_TRANSPORT: 'shm',
      MEMLANE_LOG: 'debug',
      MEMLANE_KEY: 'hunter2',
      MEMLANE_SPIN_TIME: '0',
    });
    const unknown = (name) => `memlane[PID] warn: ${name} is not a setting and has no effect`;
    expect(lines).to.have.members([
      `${unknown('MEMLANE_TRANSPORT')}; did you mean MEMLANE_TRANSPORTS?`,
      `${unknown('MEMLANE_LOG')}; did you mean MEMLANE_LOG_LEVEL?`,
      unknown('MEMLANE_KEY'),
    ]);
  });
});

describe('settings', () => {
  it('lists every option, then the log level', () => {
    const options = settings.map(({ option }) => option);
    expect(options).to.deep.equal([...Object.keys(readConfig({}, {})), null]);
  });

  it('names each variable after its option', () => {
    for (const option of configOptionNames) {
      const words = option.replace(/[A-Z]/g, '_$&').toUpperCase();
      expect(variableOf(option)).to.equal(`MEMLANE_${words}`);
    }
  });

  it('agrees with the manual', () => {
    const rows = readFileSync(new URL('../../../docs/settings.md', import.meta.url), 'utf8')
      .split('\n')
      .filter((line) => line.startsWith('| `MEMLANE_'))
      .map((line) => line.replace(/[` ]/g, '').split('|').slice(1, 4));
    expect(rows).to.deep.equal(
      settings.map((row) => [row.variable, row.option ?? '', row.default]),
    );
  });

  it('gives each default in a form that its variable accepts', () => {
    const env = Object.fromEntries(settings.map((setting) => [setting.variable, setting.default]));
    expect(readConfig({}, env)).to.deep.equal(readConfig({}, {}));
  });
});
