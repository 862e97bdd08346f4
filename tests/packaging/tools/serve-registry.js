// Runs Verdaccio on loopback with no upstream, publishes the installed packages that `npm query`
// listed, and then prints the registry's URL.
//
//   node serve-registry.js STORAGE_FOLDER QUERY_RESULT
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { publish } from 'libnpmpublish';
import { runServer } from 'verdaccio';

const [storage, queryResult] = process.argv.slice(2);
const readJson = (path) => JSON.parse(readFileSync(path, 'utf8'));

const server = await runServer({
  self_path: storage,
  storage,
  packages: { '**': { access: '$all', publish: '$all' } },
  web: { enable: false },
  log: { type: 'stdout', level: 'error' },
});
await once(server.listen(0, '127.0.0.1'), 'listening');
const registry = `http://127.0.0.1:${server.address().port}/`;

const folders = new Map(readJson(queryResult).map(({ pkgid, path }) => [pkgid, path]));
for (const folder of folders.values()) {
  const tar = ['-cz', '-C', folder, '--exclude=./node_modules', '--transform=s,^\\.,package,', '.'];
  const tarball = execFileSync('tar', tar, { maxBuffer: Infinity });
  await publish(readJson(join(folder, 'package.json')), tarball, { registry });
}
console.log(registry);
